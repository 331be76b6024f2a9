"""Tensors in the shared arena, as PyTorch or NumPy sees them."""

from __future__ import annotations

import importlib
import mmap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

Description = Mapping[str, Any]


@dataclass
class Exported:
    """A tensor's memory, from its first element to its last, and how to read it."""

    dtype: str
    shape: Sequence[int]
    strides: Sequence[int]
    memory: memoryview


class Library(Protocol):
    def describe_device(self) -> dict[str, str]:
        """Declarations about where the tensors lie."""

    def view(self, arena: mmap.mmap, tensor: Description) -> tuple[Any, Callable[[], None]]:
        """The tensor, and a function that brings the arena up to date with it."""

    def device_has_faulted(self) -> bool:
        """Waits for all of its work. After a fault, a GPU fails every later call of the process."""

    def type_name(self, tensor: Any) -> str: ...

    def export(self, tensor: Any) -> Exported: ...


def _span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """Elements from the first to the last."""
    if 0 in shape:
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


class Torch:
    def __init__(self, device: str) -> None:
        self._torch = importlib.import_module("torch")
        self._device = self._torch.device(device)

    def describe_device(self) -> dict[str, str]:
        if self._device.type != "cuda":
            return {"device": self._device.type, "architecture": self._device.type}
        gpu = self._torch.cuda.get_device_properties(self._device)
        on_amd = self._torch.version.hip is not None
        architecture = gpu.gcnArchName if on_amd else f"sm_{gpu.major}{gpu.minor}"
        return {"device": gpu.name, "architecture": architecture, "launches": "side-stream"}

    def view(self, arena: mmap.mmap, tensor: Description) -> tuple[Any, Callable[[], None]]:
        torch = self._torch
        start = tensor["storage_offset"]
        host = torch.frombuffer(
            arena, dtype=torch.uint8, offset=start, count=tensor["storage_bytes"]
        )
        # The guard bands travel too, so a stray write on the device is seen.
        storage = host.to(self._device)
        elements = storage.view(getattr(torch, tensor["dtype"]))
        offset = (tensor["offset"] - start) // elements.element_size()

        def copy_back() -> None:
            if storage is not host:
                host.copy_(storage)

        return elements.as_strided(tensor["shape"], tensor["strides"], offset), copy_back

    def device_has_faulted(self) -> bool:
        try:
            if self._torch.cuda.is_initialized():
                self._torch.cuda.synchronize()
        except RuntimeError:
            return True
        return False

    def type_name(self, tensor: Any) -> str:
        return str(tensor.dtype).removeprefix("torch.")

    def export(self, tensor: Any) -> Exported:
        torch = self._torch
        run = tensor.detach().as_strided([_span(tensor.shape, tensor.stride())], [1])
        memory = bytearray(run.numel() * run.element_size())
        if memory:
            torch.frombuffer(memory, dtype=torch.uint8).copy_(run.view(torch.uint8))
        return Exported(self.type_name(tensor), tensor.shape, tensor.stride(), memoryview(memory))


class NumPy:
    def __init__(self) -> None:
        self._numpy = importlib.import_module("numpy")

    def describe_device(self) -> dict[str, str]:
        return {"device": "cpu", "architecture": "cpu"}

    def view(self, arena: mmap.mmap, tensor: Description) -> tuple[Any, Callable[[], None]]:
        name = tensor["dtype"]
        # NumPy itself has no bfloat16 and no FP8.
        if name.startswith(("bfloat", "float8")):
            name = getattr(importlib.import_module("ml_dtypes"), name)
        dtype = self._numpy.dtype(name)
        strides = [stride * dtype.itemsize for stride in tensor["strides"]]
        array = self._numpy.ndarray(tensor["shape"], dtype, arena, tensor["offset"], strides)
        return array, lambda: None

    def device_has_faulted(self) -> bool:
        return False

    def type_name(self, tensor: Any) -> str:
        return str(tensor.dtype.name)

    def export(self, tensor: Any) -> Exported:
        if any(stride < 0 for stride in tensor.strides):
            raise ValueError("a returned array has a negative stride")
        strides = [stride // tensor.itemsize for stride in tensor.strides]
        bits = tensor.view(f"u{tensor.itemsize}")
        run = self._numpy.lib.stride_tricks.as_strided(
            bits, [_span(tensor.shape, strides)], [tensor.itemsize]
        )
        return Exported(self.type_name(tensor), tensor.shape, strides, memoryview(run.tobytes()))


def library_named(name: str, device: str) -> Library:
    if name == "torch":
        return Torch(device)
    if name == "numpy" and device == "cpu":
        return NumPy()
    raise ValueError(f'tensors must be "torch", or "numpy" on the CPU, not {name!r} on {device!r}')

"""A driver for Triton's AMD back end, whose kernels run on the interpreter, on CPU tensors."""

from __future__ import annotations

import functools
import importlib
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from ctypes import c_void_p
from pathlib import Path
from typing import Any

import torch
import triton
from triton.backends.compiler import GPUTarget

from quantcheck._emulated_torch import GPU, reachable_from
from quantcheck._interpreter import ARCHITECTURE, Interpreter

MOST_THREADS = 1024
FLOATS = {
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "fp32": torch.float32,
    "fp64": torch.float64,
}
NULL = bytes(8)


def _flatten(types: Iterable[Any], values: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    """The type and the value of each argument that the machine code takes."""
    for kind, value in zip(types, values, strict=True):
        if isinstance(kind, tuple):
            yield from _flatten(kind, value)
        elif kind.startswith("tensordesc"):
            # None of the four architectures has descriptors in hardware.
            parts = importlib.import_module("triton.backends.driver")
            kinds = parts.expand_signature([kind], None, "tensordesc")
            yield from zip(kinds, parts.decompose_descriptor(value), strict=True)
        elif kind != "constexpr":
            yield kind, value.base if isinstance(value, triton.TensorWrapper) else value


def _bytes_of(kind: str, value: Any) -> bytes:
    if kind.startswith("*"):
        return struct.pack("Q", value.data_ptr() if hasattr(value, "data_ptr") else value or 0)
    if kind in FLOATS:
        return bytes(torch.tensor([value], dtype=FLOATS[kind]).view(torch.uint8).tolist())
    bits = max(int(kind[1:]), 8)
    return (int(value) % (1 << bits)).to_bytes(bits // 8, "little")


class Launcher:
    """Triton makes one for each compiled kernel."""

    def __init__(self, driver: Driver, source: Any, metadata: Any) -> None:
        self._driver = driver
        self._types = list(source.signature.values())
        self._metadata = metadata

    def __call__(
        self, x: int, y: int, z: int, _stream: int, function: c_void_p, *rest: Any
    ) -> None:
        if self._driver.is_tuning or x * y * z == 0:
            return
        # Two forms of the metadata and two hooks come before the kernel's arguments.
        arguments = list(_flatten(self._types, rest[4:]))
        scratch_bytes = x * y * z * getattr(self._metadata, "global_scratch_size", 0)
        arguments.append(("*u8", torch.empty(scratch_bytes, dtype=torch.uint8)))
        interpreter = self._driver.interpreter
        with interpreter.sharing(reachable_from(value for _, value in arguments)):
            interpreter.launch(
                function,
                (x, y, z),
                self._metadata.num_warps * GPU.wave_size,
                self._metadata.shared,
                # The last is the profiler's scratch memory.
                [*(_bytes_of(kind, value) for kind, value in arguments), NULL],
            )


class Driver:
    """What Triton calls on its active driver, and on that driver's `utils`."""

    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter = interpreter
        self.is_tuning = False
        self.launcher_cls = functools.partial(Launcher, self)
        self.utils = self

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("hip", ARCHITECTURE, GPU.wave_size)

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, _device: int) -> int:
        return 0

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cpu")

    def get_device_properties(self, _device: int) -> dict[str, object]:
        return {
            "arch": ARCHITECTURE,
            "warpSize": GPU.wave_size,
            "max_shared_mem": GPU.shared_bytes,
            "multiprocessor_count": GPU.compute_units,
        }

    def load_binary(self, name: str, code: bytes, *_: object) -> tuple[object, ...]:
        """The module, the function, its registers and spills, and the most threads it takes."""
        return *self.interpreter.load(code, name), 0, 0, MOST_THREADS

    def unload_module(self, _module: c_void_p) -> None:
        """Modules live as long as the worker."""

    def get_benchmarker(self) -> Callable[..., Sequence[float]]:
        return self._tie

    def _tie(self, launch: Callable[[], None], quantiles: Sequence[float]) -> Sequence[float]:
        """Times mean nothing here, so the autotuner takes its first config that fits."""
        self.is_tuning = True
        try:
            launch()
        finally:
            self.is_tuning = False
        return [1.0] * len(quantiles)


def install(interpreter: Interpreter) -> None:
    # The autotuner's choices are cached too, and must not reach a real GPU of this architecture.
    triton.knobs.cache.dir = str(Path(triton.knobs.cache.dir, "emulated"))
    drivers = triton.runtime.driver
    drivers._default = drivers._active = Driver(interpreter)

"""Has a PyTorch without a GPU run code that was written for one, under --emulate."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from quantcheck._interpreter import ARCHITECTURE, Interpreter

#: No index or size is as large as the lowest address of a tensor that Linux maps.
LEAST_ADDRESS = 1 << 40


@dataclass(frozen=True)
class Gpu:
    """What code asks of a device before it sizes a launch."""

    compute_units: int
    wave_size: int
    shared_bytes: int


#: The RX 7900 XTX, the RX 9070 XT, the MI300X and the MI355X.
GPU = {
    "gfx1100": Gpu(48, 32, 64 << 10),
    "gfx1201": Gpu(32, 32, 64 << 10),
    "gfx942": Gpu(304, 64, 64 << 10),
    "gfx950": Gpu(256, 64, 160 << 10),
}[ARCHITECTURE]


def reachable_from(arguments: Iterable[Any]) -> list[torch.Tensor]:
    """The tensors that a kernel may touch: its arguments, or all if one holds addresses."""
    values = list(arguments)
    tensors = [value for value in values if isinstance(value, torch.Tensor)]
    if not any(map(_may_hold_addresses, values)):
        return tensors
    alive = (each for each in gc.get_objects() if issubclass(type(each), torch.Tensor))
    return tensors + [each for each in alive if each.is_cpu and each.layout == torch.strided]


def _may_hold_addresses(value: Any) -> bool:
    if not isinstance(value, torch.Tensor):
        return isinstance(value, int) and value >= LEAST_ADDRESS
    is_wide = value.dtype in (torch.int64, torch.uint64)
    return is_wide and bool((value.view(torch.int64) >= LEAST_ADDRESS).any())


def _on_cpu(value: Any) -> Any:
    names_gpu = isinstance(value, str | torch.device) and str(value).partition(":")[0] == "cuda"
    return torch.device("cpu") if names_gpu else value


class GpuOnCpu(TorchFunctionMode):
    """Keeps on the CPU the tensors that are meant for a GPU, and shares them with extensions."""

    def __init__(self, interpreter: Interpreter) -> None:
        super().__init__()
        self._interpreter = interpreter
        #: What a tensor's `is_cuda` says.
        self.claims_gpu = False

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Sequence[type],
        arguments: Sequence[Any] = (),
        options: Mapping[str, Any] | None = None,
    ) -> Any:
        options = dict(options or {})
        if function is torch.Tensor.cuda:
            return arguments[0]
        if self.claims_gpu and function == torch.Tensor.is_cuda.__get__:
            return True
        if function is torch.Tensor.to:
            arguments = [_on_cpu(argument) for argument in arguments]
        if "device" in options:
            options["device"] = _on_cpu(options["device"])
        if not _is_of_extension(function):
            return function(*arguments, **options)
        with self._interpreter.sharing(reachable_from(tree_leaves((arguments, options)))):
            return function(*arguments, **options)


def _is_of_extension(function: object) -> bool:
    packet = getattr(function, "overloadpacket", function)
    if not isinstance(packet, torch._ops.OpOverloadPacket):
        return False
    return not packet._qualified_op_name.startswith("aten::")


def describe_gpu() -> None:
    """Answers what launchers ask of `torch.cuda`. `is_available` stays false."""
    properties = SimpleNamespace(
        name=ARCHITECTURE,
        gcnArchName=ARCHITECTURE,
        major=int(ARCHITECTURE[3:-2]),
        minor=int(ARCHITECTURE[-2]),
        multi_processor_count=GPU.compute_units,
        warp_size=GPU.wave_size,
        shared_memory_per_block=GPU.shared_bytes,
        total_memory=64 << 30,
    )
    torch.cuda.get_device_properties = lambda device=None: properties
    torch.cuda.current_device = lambda: 0
    # Two functions, since torch.compile tells them apart by identity.
    torch.cuda.set_device = lambda device: None
    torch.cuda.synchronize = lambda device=None: None
    torch.cuda.device = _OnDevice


class _OnDevice(contextlib.nullcontext[object]):
    """`torch.cuda.device`, which must stay a class since PyTorch annotates with it."""

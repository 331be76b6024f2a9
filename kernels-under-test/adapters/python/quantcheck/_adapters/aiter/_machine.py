"""Imports as much of AITER as this machine can run."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
import triton

from quantcheck import Unavailable, option
from quantcheck._adapters._emulation import drop_amd_launch_options
from quantcheck._adapters._engine import Engine
from quantcheck._implementation import Misuse

# The GPU whose tiles AITER is told to use elsewhere. Its FP8 type is also NVIDIA's.
STAND_IN_ARCHITECTURE = "gfx950"
STAND_IN_FP8 = torch.float8_e4m3fn
FIRST_NVIDIA_WITH_FP8 = (8, 9)
# The interpreter of 3.6 raises errors of its own under NumPy 2.4, which would count against AITER.
OLDEST_INTERPRETER = (3, 9)


@dataclass(frozen=True)
class Machine:
    device: str
    dtypes: tuple[torch.dtype, ...]
    fp8_type: torch.dtype
    #: Whether to call AITER's CK and assembly kernels, where it has them, in place of Triton's.
    native: bool = False


def prepare(aiter: Engine) -> Machine:
    interpreted = triton.knobs.runtime.interpret
    on_gpu = torch.cuda.is_available() and not interpreted
    on_amd = on_gpu and torch.version.hip is not None
    backend = option("backend", "native" if on_amd else "triton")
    if backend not in ("native", "triton"):
        raise Misuse(f"backend is '{backend}', not native or triton")
    both_types = (torch.float16, torch.bfloat16)
    if on_amd:
        return Machine("cuda", both_types, aiter.find(":dtypes.fp8"), backend == "native")
    if backend == "native":
        raise Unavailable("AITER's CK and assembly kernels need an AMD GPU and ROCm's PyTorch")

    if interpreted:
        _make_interpreter_like_a_gpu()
        _import_triton_ops(aiter)
        # The interpreter does arithmetic on the bits of a bfloat16 as if they were an integer.
        return Machine("cpu", (torch.float16,), STAND_IN_FP8)
    if not on_gpu:
        raise Unavailable("PyTorch sees no GPU; TRITON_INTERPRET=1 runs the Triton ops on the CPU")
    if torch.cuda.get_device_capability() < FIRST_NVIDIA_WITH_FP8:
        raise Unavailable(f"Triton has no float8_e4m3fn on the {torch.cuda.get_device_name()}")
    _import_triton_ops(aiter)
    triton.runtime.driver.reset_active()
    drop_amd_launch_options()
    return Machine("cuda", both_types, STAND_IN_FP8)


def _import_triton_ops(aiter: Engine) -> None:
    """Leaves Triton with a driver that can only name an architecture."""
    os.environ["AITER_TRITON_ONLY"] = "1"
    os.environ.setdefault("AITER_LOG_LEVEL", "WARNING")
    target = SimpleNamespace(backend="hip", arch=STAND_IN_ARCHITECTURE)
    triton.runtime.driver.set_active(SimpleNamespace(get_current_target=lambda: target))
    package = aiter.find("")
    # Every Triton op imports this module, which asks the driver for the architecture only once.
    aiter.find("ops.triton.utils._triton.arch_info")
    # The Triton ops read this even when AITER leaves it out, and the real one needs ROCm.
    if not hasattr(package, "dtypes"):
        package.dtypes = sys.modules["aiter.utility.dtypes"] = ModuleType("dtypes")
        package.dtypes.fp8 = STAND_IN_FP8


def _make_interpreter_like_a_gpu() -> None:
    if tuple(map(int, triton.__version__.split(".")[:2])) < OLDEST_INTERPRETER:
        raise Unavailable(f"the interpreter of Triton {triton.__version__} is too old")
    from triton.runtime import interpreter

    types = {
        triton.language.float32: torch.float32,
        triton.language.float16: torch.float16,
        triton.language.float8e4nv: torch.float8_e4m3fn,
    }

    def convert(array: Any, source: Any, target: Any, rounding: Any) -> Any:
        values = torch.frombuffer(bytearray(array.tobytes()), dtype=types[source])
        bits = values.to(types[target]).view(torch.uint8).numpy()
        return bits.view(f"uint{target.primitive_bitwidth}").reshape(array.shape)

    if not hasattr(interpreter, "_convert_float"):
        raise Misuse(f"triton {triton.__version__} has no runtime.interpreter:_convert_float")
    # Its own conversion to FP8 rounds ties away from zero, and loses a carry into the exponent.
    interpreter._convert_float = convert
    # A GPU does not check `tl.assume`, and a false one in the GEMMs would hide all their results.
    interpreter.InterpreterBuilder.create_assume = lambda builder, condition: None

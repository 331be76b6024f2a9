"""Imports as much of AITER as this machine can run."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace

import torch
import triton

from quantcheck import Unavailable, option
from quantcheck._adapters._emulation import drop_amd_launch_options, make_interpreter_like_a_gpu
from quantcheck._adapters._engine import Engine
from quantcheck._implementation import Misuse
from quantcheck._interpreter import ARCHITECTURE

# The GPU whose tiles AITER is told to use elsewhere. Its FP8 type is also NVIDIA's.
STAND_IN_ARCHITECTURE = "gfx950"
STAND_IN_FP8 = torch.float8_e4m3fn
FIRST_NVIDIA_WITH_FP8 = (8, 9)


@dataclass(frozen=True)
class Machine:
    device: str
    dtypes: tuple[torch.dtype, ...]
    fp8_type: torch.dtype
    #: Whether to call AITER's CK and assembly kernels, where it has them, in place of Triton's.
    native: bool = False
    #: Whether to offer just the assembly kernels that run under --emulate.
    assembly: bool = False


def prepare(aiter: Engine) -> Machine:
    interpreted = triton.knobs.runtime.interpret
    on_gpu = torch.cuda.is_available() and not interpreted
    on_amd = on_gpu and torch.version.hip is not None
    backend = option("backend", "native" if on_amd else "triton")
    if backend not in ("native", "triton", "assembly"):
        raise Misuse(f"backend is '{backend}', not native, triton or assembly")
    if backend == "assembly" and not ARCHITECTURE:
        raise Misuse("backend=assembly is for --emulate; on an AMD GPU, use backend=native")
    both_types = (torch.float16, torch.bfloat16)
    if on_amd:
        return Machine("cuda", both_types, aiter.find(":dtypes.fp8"), backend == "native")
    if backend == "native":
        raise Unavailable("AITER's CK and assembly kernels need an AMD GPU and ROCm's PyTorch")

    if ARCHITECTURE:
        fp8_type = torch.float8_e4m3fnuz if ARCHITECTURE == "gfx942" else torch.float8_e4m3fn
        _import_triton_ops(aiter, fp8_type)
        return Machine("cuda", both_types, fp8_type, assembly=backend == "assembly")
    if interpreted:
        make_interpreter_like_a_gpu()
        _name_an_architecture()
        _import_triton_ops(aiter, STAND_IN_FP8)
        # The interpreter does arithmetic on the bits of a bfloat16 as if they were an integer.
        return Machine("cpu", (torch.float16,), STAND_IN_FP8)
    if not on_gpu:
        raise Unavailable("PyTorch sees no GPU; --emulate ARCH runs the Triton ops on the CPU")
    if torch.cuda.get_device_capability() < FIRST_NVIDIA_WITH_FP8:
        raise Unavailable(f"Triton has no float8_e4m3fn on the {torch.cuda.get_device_name()}")
    _name_an_architecture()
    _import_triton_ops(aiter, STAND_IN_FP8)
    triton.runtime.driver.reset_active()
    drop_amd_launch_options()
    return Machine("cuda", both_types, STAND_IN_FP8)


def _name_an_architecture() -> None:
    """Leaves Triton with a driver that can do nothing else."""
    target = SimpleNamespace(backend="hip", arch=STAND_IN_ARCHITECTURE)
    triton.runtime.driver.set_active(SimpleNamespace(get_current_target=lambda: target))


def _import_triton_ops(aiter: Engine, fp8_type: torch.dtype) -> None:
    os.environ["AITER_TRITON_ONLY"] = "1"
    os.environ.setdefault("AITER_LOG_LEVEL", "WARNING")
    package = aiter.find("")
    # Every Triton op imports this module, which asks the driver for the architecture only once.
    aiter.find("ops.triton.utils._triton.arch_info")
    # The Triton ops read this even when AITER leaves it out, and the real one needs ROCm.
    if not hasattr(package, "dtypes"):
        package.dtypes = sys.modules["aiter.utility.dtypes"] = ModuleType("dtypes")
        package.dtypes.fp8 = fp8_type

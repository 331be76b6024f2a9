"""What the adapter declares and offers."""

import importlib.util

from quantcheck import Implementation
from quantcheck._adapters._engine import Moved, needed_by
from quantcheck._adapters.aiter import _assembly, _gemm, _linear, _machine, _moe, _quant, aiter

machine = _machine.prepare(aiter)

implementation = Implementation(
    {
        "version": aiter.version,
        "dtypes": machine.dtypes,
        "fp8.fp8_types": machine.fp8_type,
        "fp8.layouts": "fp8-block",
        # AITER has no loader, so only the FP8 layers, which need one, go to moe.load.
        "moe.layer_form": "experts",
    },
    device=machine.device,
)
if machine.assembly:
    _assembly.offer(implementation, aiter)
else:
    _quant.offer(implementation, aiter)
    _gemm.offer(implementation, aiter, machine)
    _linear.offer(implementation, aiter, machine)
    _moe.offer(implementation, aiter, machine)

    with needed_by("moe.load", "moe.forward"):
        # AITER itself does not need it.
        if not importlib.util.find_spec("safetensors"):
            raise Moved("the environment has no safetensors")
        from quantcheck._adapters.aiter import _fp8_moe

        _fp8_moe.offer(implementation, aiter, machine)

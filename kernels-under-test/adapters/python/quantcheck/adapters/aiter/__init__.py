"""AITER's fused FP8 ops, block-scaled GEMMs and fused MoE. See docs/engines/aiter.md."""

from quantcheck import Implementation
from quantcheck.adapters._engine import Engine
from quantcheck.adapters.aiter import _fp8_moe, _gemm, _machine, _moe, _quant

_aiter = Engine("aiter", "amd-aiter")
_on = _machine.prepare(_aiter)

implementation = Implementation(
    {"version": _aiter.version, "dtypes": _on.dtypes, "fp8.fp8_types": _on.fp8_type},
    device=_on.device,
)
_quant.offer(implementation, _aiter)
_gemm.offer(implementation, _aiter, _on)
_moe.offer(implementation, _aiter, _on)
_fp8_moe.offer(implementation, _aiter, _on)

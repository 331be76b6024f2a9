"""vLLM's compiled quantizers of activations."""

from __future__ import annotations

from quantcheck import Implementation
from quantcheck._adapters._engine import Engine, needed_by
from quantcheck._adapters._kernels import uses_fnuz
from quantcheck._adapters._quantizers import QUANTIZE, Quantizer, offer_quantizers


def offer(implementation: Implementation, vllm: Engine) -> None:
    with needed_by(QUANTIZE):
        to_int8 = vllm.find("_custom_ops:scaled_int8_quant", takes=["symmetric"])
        to_fp8 = vllm.find("_custom_ops:scaled_fp8_quant", takes=["use_per_token_if_dynamic"])
        to_groups = vllm.find(
            "model_executor.layers.quantization.utils.fp8_utils:per_token_group_quant_fp8",
            takes=["use_ue8m0"],
        )
        fp8 = "fp8fnuz" if uses_fnuz() else "fp8"
        formats: dict[str, Quantizer] = {
            "int8-token": lambda call: to_int8(call["input"]),
            "int8-static": lambda call: to_int8(call["input"], call["input_scale"]),
            "int8-token-asymmetric": lambda call: to_int8(call["input"], symmetric=False),
            "int8-static-asymmetric": lambda call: to_int8(
                call["input"], call["input_scale"], call["input_zero_point"], symmetric=False
            ),
            f"{fp8}-token": lambda call: to_fp8(call["input"], use_per_token_if_dynamic=True),
            f"{fp8}-tensor": lambda call: to_fp8(call["input"]),
            f"{fp8}-static": lambda call: to_fp8(call["input"], call["input_scale"]),
            f"{fp8}-group128": lambda call: to_groups(call["input"], 128, use_ue8m0=False),
            f"{fp8}-group128-ue8m0": lambda call: to_groups(call["input"], 128, use_ue8m0=True),
        }
        offer_quantizers(implementation, formats)
        implementation.declare("quantize.fnuz_max", 224)

"""The three fused ops that quantize activations to FP8 in groups."""

from __future__ import annotations

import inspect
from typing import Any

from quantcheck import Call, Implementation, option
from quantcheck._adapters._engine import Engine, needed_by

MODULE = "ops.triton.quant.fused_fp8_quant"
STRIDED = "is_x_scale_strided"
QUANT_PARAMETERS = ("group_size", "dtype_quant", "transpose_scale")
NORM_PARAMETERS = (
    *QUANT_PARAMETERS,
    *("inp1", "inp1_weight", "inp1_epsilon", "res1", "output_unquantized_inp1"),
    *("inp2", "inp2_weight", "inp2_epsilon"),
)
NORM_FEATURES = "residual normed second-input short-groups any-strides"


def offer(implementation: Implementation, aiter: Engine) -> None:
    scale_forms = option("scale_forms", "").replace(",", " ")
    with needed_by("fp8.rms_quant"):
        _offer_rms(implementation, aiter, scale_forms)
    with needed_by("fp8.reduce_rms_quant"):
        _offer_reduce_rms(implementation, aiter, scale_forms)
    with needed_by("fp8.flatten_quant"):
        _offer_flatten(implementation, aiter)


def _offer_rms(implementation: Implementation, aiter: Engine, scale_forms: str) -> None:
    rms = aiter.find(f"{MODULE}:fused_rms_fp8_group_quant", takes=NORM_PARAMETERS)
    implementation.declare("fp8.rms_quant.scale_forms", scale_forms or _scale_forms(rms))
    implementation.declare("fp8.rms_quant.features", NORM_FEATURES)

    @implementation.operation("fp8.rms_quant")
    def rms_quant(call: Call) -> dict[str, Any]:
        return _run_norm(rms, call)


def _offer_reduce_rms(implementation: Implementation, aiter: Engine, scale_forms: str) -> None:
    rms = aiter.find(
        f"{MODULE}:fused_reduce_rms_fp8_group_quant", takes=(*NORM_PARAMETERS, "inp3", "dtype")
    )
    implementation.declare("fp8.reduce_rms_quant.scale_forms", scale_forms or _scale_forms(rms))
    implementation.declare(
        "fp8.reduce_rms_quant.features", f"{NORM_FEATURES} third-input float32-input"
    )

    @implementation.operation("fp8.reduce_rms_quant")
    def reduce_rms_quant(call: Call) -> dict[str, Any]:
        return _run_norm(rms, call, inp3=call.get("input3"), dtype=call["weight"].dtype)


def _offer_flatten(implementation: Implementation, aiter: Engine) -> None:
    flatten = aiter.find(f"{MODULE}:fused_flatten_fp8_group_quant", takes=QUANT_PARAMETERS)
    implementation.declare("fp8.flatten_quant.scale_forms", "row-major column-major")
    implementation.declare("fp8.flatten_quant.features", "straddling-groups any-strides")

    @implementation.operation("fp8.flatten_quant")
    def flatten_quant(call: Call) -> dict[str, Any]:
        call.refuse_unless(scale_form=["row-major", "column-major"])
        quantized, scales = flatten(call["input"], **_quant_arguments(call))
        return {"quantized": quantized, "scales": scales}


def _has_strided_switch(op: Any) -> bool:
    return STRIDED in inspect.signature(op).parameters


def _scale_forms(op: Any) -> str:
    """Without the switch, `transpose_scale` is documented as giving transposed bytes."""
    strided = " column-major" if _has_strided_switch(op) else ""
    return f"row-major transposed-bytes{strided}"


def _quant_arguments(call: Call) -> dict[str, Any]:
    call.refuse_unless(scale_rule="float32")
    return {
        "group_size": call["group_size"],
        "dtype_quant": call["quantized"].dtype,
        "transpose_scale": call["scale_form"] != "row-major",
    }


def _run_norm(op: Any, call: Call, **arguments: Any) -> dict[str, Any]:
    if _has_strided_switch(op):
        arguments[STRIDED] = call["scale_form"] == "column-major"
    (quantized, scales), *plain = op(
        inp1=call["input"],
        inp1_weight=call["weight"],
        inp1_epsilon=call["epsilon"],
        inp2=call.get("input2"),
        inp2_weight=call.get("weight2"),
        inp2_epsilon=call.get("epsilon2"),
        res1=call.get("residual"),
        output_unquantized_inp1="normed" in call,
        **_quant_arguments(call),
        **arguments,
    )
    named = dict(zip(("normed", "normed2", "sum", "sum3"), plain, strict=False))
    return {"quantized": quantized, "scales": scales, **named}

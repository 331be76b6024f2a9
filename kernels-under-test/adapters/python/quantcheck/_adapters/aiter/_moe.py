"""Routed experts with 16-bit activations: `fused_moe` on ROCm, or AITER's Triton kernels."""

from __future__ import annotations

from typing import Any

import torch

from quantcheck import Call, Implementation, Refusal
from quantcheck._adapters._engine import Engine, needed_by
from quantcheck._adapters.aiter import _triton_experts
from quantcheck._adapters.aiter._machine import Machine
from quantcheck._adapters.aiter._routed_gemms import ROUTED_PARAMETERS, Router
from quantcheck._adapters.aiter._triton_experts import Batch, Kernels, Operand

GATE_UP = ("gate_proj", "up_proj")
DOWN = ("down_proj",)
MODE_BY_LAYOUT = {
    "compressed-tensors-int4": "use_int4_w4a16",
    "compressed-tensors-int8": "use_int8_w8a16",
    "float": None,
}
TRITON_TILE = 64
NATIVE_SIZE_MULTIPLE = 256
SILU_MUL = "ops.triton.activation:fused_silu_mul"


def offer(implementation: Implementation, aiter: Engine, machine: Machine) -> None:
    # `fused_silu_mul` insists on a GPU, and the interpreter has no bfloat16 for the MXFP4 GEMM.
    on_gpu = machine.device == "cuda"
    with needed_by("moe.experts"):
        if machine.native:
            _offer_native(implementation, aiter)
        elif _triton_experts.present_in(aiter) or not on_gpu:
            _offer_triton(implementation, aiter)
        else:
            _offer_routed(implementation, aiter)
    if on_gpu and not machine.native:
        with needed_by("moe.activation"):
            silu_mul = aiter.find(SILU_MUL, takes=("out",))
            implementation.operation("moe.activation")(
                lambda call: silu_mul(call["input"], out=call["output"])
            )


def _offer_native(implementation: Implementation, aiter: Engine) -> None:
    fused_moe = aiter.find("fused_moe:fused_moe")
    shuffle = aiter.find("ops.shuffle:shuffle_weight")
    implementation.declare("moe.layouts", "float")
    implementation.declare("moe.size_multiple", NATIVE_SIZE_MULTIPLE)

    @implementation.operation("moe.experts")
    def experts(call: Call) -> Any:
        call.refuse_unless(layout="float")
        w1, w2 = (shuffle(_joined(call, names, "weight")) for names in (GATE_UP, DOWN))
        return fused_moe(call["hidden_states"], w1, w2, call["topk_weights"], call["topk_ids"])


def _offer_triton(implementation: Implementation, aiter: Engine) -> None:
    kernels = Kernels(aiter)
    implementation.declare("moe.layouts", MODE_BY_LAYOUT)
    implementation.declare("moe.features", "asymmetric channel")
    for axis in "mnk":
        implementation.declare(f"moe.tile_{axis}", TRITON_TILE)

    @implementation.operation("moe.experts")
    def experts(call: Call) -> Any:
        call.refuse_unless(layout=list(MODE_BY_LAYOUT), act_order=False)
        x = call["hidden_states"]
        gate_up = _weights(call, GATE_UP, inputs=x.shape[1])
        down = _weights(call, DOWN, inputs=call["intermediate"])
        batch = Batch(kernels, call, len(down.values), MODE_BY_LAYOUT[call["layout"]])
        return batch.down_and_sum(Operand(batch.gate_up_and_silu(Operand(x), gate_up)), down)


def _offer_routed(implementation: Implementation, aiter: Engine) -> None:
    """Of the routed GEMMs, only that for MXFP4 weights takes 16-bit activations."""
    gemm = aiter.find("ops.triton.moe.moe_op_gemm_a16w4:moe_gemm_a16w4", takes=ROUTED_PARAMETERS)
    router, silu_mul = Router(aiter), aiter.find(SILU_MUL)
    implementation.declare("moe.layouts", "quark-mxfp4")
    implementation.declare("moe.features", "weight-only")
    implementation.declare("moe.dtypes", torch.bfloat16)

    def project(call: Call, rows: Any, names: tuple[str, ...], routing: dict[str, Any]) -> Any:
        codes, scales = (_joined(call, names, tensor).mT for tensor in ("weight", "weight_scale"))
        return gemm(rows, codes, None, scales, **routing)

    @implementation.operation("moe.experts")
    def experts(call: Call) -> Any:
        call.refuse_unless(layout="quark-mxfp4")
        if call["output"].dtype != torch.bfloat16:
            raise Refusal("moe_gemm_a16w4 takes only bfloat16")
        gather, scatter = router.route(call, len(call["down_proj.weight"]))
        both = project(call, call["hidden_states"], GATE_UP, gather)
        return project(call, silu_mul(both), DOWN, scatter)


def _joined(call: Call, projections: tuple[str, ...], tensor: str) -> torch.Tensor:
    return torch.cat([call[f"{projection}.{tensor}"] for projection in projections], dim=1)


def _weights(call: Call, projections: tuple[str, ...], inputs: int) -> Operand:
    if call["layout"] == "float":
        return Operand(_joined(call, projections, "weight"))
    zero_points = None
    if not call["symmetric"]:
        # They are packed along the outputs, which are not the last axis.
        words = _joined(call, projections, "weight_zero_point").mT
        zero_points = words.flatten().view(torch.uint8).view(*words.shape[:2], -1).mT
    return Operand(
        # The checkpoint's words hold codes from the low bits up, as the kernel's bytes do.
        _joined(call, projections, "weight_packed").view(torch.uint8),
        _joined(call, projections, "weight_scale"),
        zero_points,
        block=[0, call["group_size"] or inputs],
    )

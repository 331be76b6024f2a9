"""Routed experts in block-scaled FP8, with FP8 activations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from quantcheck import Call, Implementation, Refusal
from quantcheck._adapters._engine import Engine
from quantcheck._adapters._stored_experts import StoredExperts
from quantcheck._adapters.aiter import _triton_experts
from quantcheck._adapters.aiter._machine import Machine
from quantcheck._adapters.aiter._routed_gemms import ROUTED_PARAMETERS, Router
from quantcheck._adapters.aiter._triton_experts import Batch, Kernels, Operand

BLOCK = 128
MINUS_ZERO = 0x80
QUANTIZE = "ops.triton.quant.fused_fp8_quant:fused_flatten_fp8_group_quant"
ACTIVATE = "ops.triton.activation:act_mul_and_fp8_group_quant"


def offer(implementation: Implementation, aiter: Engine, machine: Machine) -> None:
    if machine.native:
        forward = _native(aiter)
    elif _triton_experts.present_in(aiter):
        forward = _triton(aiter)
    else:
        forward = _routed(aiter)
    implementation.operation("moe.forward")(forward)

    @implementation.operation("moe.load")
    def load(call: Call) -> None:
        if "fp8_type" not in call:
            raise Refusal("layers with float activations go to moe.experts")
        call.refuse_unless(tp_size=1, ep_size=1)
        stored = StoredExperts(call)
        tensors = dict(stored.tensors())
        gate, down, up = stored.projections()
        if (first_scales := f"experts.0.{down}.weight_scale_inv") not in tensors:
            raise Refusal(f"layer {stored.layer} has no {first_scales}")
        call.keep([_stacked(tensors, names, machine) for names in ((gate, up), (down,))])


def _native(aiter: Engine) -> Callable[[Call], Any]:
    fused_moe = aiter.find("fused_moe:fused_moe")
    shuffle = aiter.find("ops.shuffle:shuffle_weight")
    by_block = aiter.find(":QuantType.per_128x128")

    def forward(call: Call) -> Any:
        w1, w2 = call.state
        return fused_moe(
            *(call["hidden_states"], shuffle(w1.values), shuffle(w2.values)),
            *(call["topk_weights"], call["topk_ids"]),
            quant_type=by_block,
            w1_scale=w1.scales,
            w2_scale=w2.scales,
        )

    return forward


def _triton(aiter: Engine) -> Callable[[Call], Any]:
    kernels = Kernels(aiter)
    quantize = aiter.find(QUANTIZE)
    activate = aiter.find(ACTIVATE)

    def forward(call: Call) -> Any:
        gate_up, down = call.state
        batch = Batch(kernels, call, len(down.values), "use_fp8_w8a8")
        tokens = Operand(*quantize(call["hidden_states"][:, None], BLOCK))
        activated = Operand(*activate(batch.gate_up(tokens, gate_up), "silu", BLOCK))
        return batch.down_and_sum(activated, down)

    return forward


def _routed(aiter: Engine) -> Callable[[Call], Any]:
    gemm = aiter.find(
        "ops.triton.moe.moe_op_gemm_a8w8_blockscale:moe_gemm_a8w8_blockscale",
        takes=(*ROUTED_PARAMETERS, "per_row_x_scale"),
    )
    router, quantize, activate = Router(aiter), aiter.find(QUANTIZE), aiter.find(ACTIVATE)

    def project(rows: Any, weights: Any, routing: dict[str, Any]) -> Any:
        codes, scales = rows
        return gemm(
            codes, weights.values.mT, scales, weights.scales.mT, per_row_x_scale=True, **routing
        )

    def forward(call: Call) -> Any:
        gate_up, down = call.state
        gather, scatter = router.route(call, len(down.values))
        both = project(quantize(call["hidden_states"][:, None], BLOCK), gate_up, gather)
        return project(activate(both, "silu", BLOCK), down, scatter)

    return forward


def _stacked(tensors: dict[str, Any], projections: tuple[str, ...], machine: Machine) -> Operand:
    """AITER has no loader of its own."""
    experts = sum(name.endswith(f".{projections[0]}.weight") for name in tensors)

    def stack(tensor: str) -> torch.Tensor:
        joined = [
            torch.cat([tensors[f"experts.{expert}.{name}.{tensor}"] for name in projections])
            for expert in range(experts)
        ]
        return torch.stack(joined).to(machine.device)

    codes, scales = stack("weight").view(torch.uint8), stack("weight_scale_inv").float()
    if machine.fp8_type == torch.float8_e4m3fnuz:
        # There the same bits mean half as much, and those of minus zero mean NaN.
        codes, scales = codes.masked_fill(codes == MINUS_ZERO, 0), scales * 2
    return Operand(codes.view(machine.fp8_type), scales, block=[BLOCK, BLOCK])

"""Routed experts in block-scaled FP8, with FP8 activations."""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from quantcheck import Call, Implementation, Refusal
from quantcheck.adapters._engine import Engine
from quantcheck.adapters.aiter._machine import Machine
from quantcheck.adapters.aiter._triton_experts import Batch, Kernels, Operand

BLOCK = 128
MINUS_ZERO = 0x80
MIXTRAL_NAMES = {"w1": "gate_proj", "w3": "up_proj", "w2": "down_proj"}


def offer(implementation: Implementation, aiter: Engine, machine: Machine) -> None:
    if importlib.util.find_spec("safetensors") is None:
        return
    forward = _native(aiter) if machine.native else _triton(aiter)
    implementation.operation("fp8.moe_forward")(forward)

    @implementation.operation("fp8.moe_load")
    def load(call: Call) -> None:
        call.refuse_unless(tp_size=1, ep_size=1)
        tensors = _read_experts(Path(call["checkpoint"]), call["layer"])
        call.keep(
            [
                _stacked(tensors, projections, machine)
                for projections in (("gate_proj", "up_proj"), ("down_proj",))
            ]
        )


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
    quantize = aiter.find("ops.triton.quant.fused_fp8_quant:fused_flatten_fp8_group_quant")
    activate = aiter.find("ops.triton.activation:act_mul_and_fp8_group_quant")

    def forward(call: Call) -> Any:
        gate_up, down = call.state
        batch = Batch(kernels, call, len(down.values), "use_fp8_w8a8")
        tokens = Operand(*quantize(call["hidden_states"][:, None], BLOCK))
        activated = Operand(*activate(batch.gate_up(tokens, gate_up), "silu", BLOCK))
        return batch.down_and_sum(activated, down)

    return forward


def _read_experts(checkpoint: Path, layer: int) -> list[dict[str, torch.Tensor]]:
    """Each expert's tensors, by the rest of their names. AITER has no loader of its own."""
    from safetensors import safe_open

    experts: dict[int, dict[str, torch.Tensor]] = {}
    for path in checkpoint.glob("*.safetensors"):
        with safe_open(path, "pt") as file:
            for name in file.offset_keys():
                if found := re.search(rf"\blayers\.{layer}\.\w+\.experts\.(\d+)\.(\w+)(.+)", name):
                    rest = MIXTRAL_NAMES.get(found[2], found[2]) + found[3]
                    experts.setdefault(int(found[1]), {})[rest] = file.get_tensor(name)
    if "down_proj.weight_scale_inv" not in experts.get(0, {}):
        raise Refusal(f"layer {layer} has no experts.0.down_proj.weight_scale_inv")
    return [experts[index] for index in range(len(experts))]


def _stacked(
    experts: list[dict[str, torch.Tensor]], projections: tuple[str, ...], machine: Machine
) -> Operand:
    def stack(tensor: str) -> torch.Tensor:
        joined = [torch.cat([each[f"{name}.{tensor}"] for name in projections]) for each in experts]
        return torch.stack(joined).to(machine.device)

    codes, scales = stack("weight").view(torch.uint8), stack("weight_scale_inv").float()
    if machine.fp8_type == torch.float8_e4m3fnuz:
        # There the same bits mean half as much, and those of minus zero mean NaN.
        codes, scales = codes.masked_fill(codes == MINUS_ZERO, 0), scales * 2
    return Operand(codes.view(machine.fp8_type), scales, block=[BLOCK, BLOCK])

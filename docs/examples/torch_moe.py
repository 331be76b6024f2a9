"""A W4A16 MoE layer in plain PyTorch."""

import quantcheck
import torch

# What your kernel supports. For tensors on a GPU, add device="cuda".
implementation = quantcheck.Implementation({"moe.layouts": "compressed-tensors-int4"})


def weights(call: quantcheck.Call, projection: str) -> torch.Tensor:
    """[E, N, K], from int32 words [E, N, K / 8] and scales [E, N, K / group_size]."""
    packed, scales = call[f"{projection}.weight_packed"], call[f"{projection}.weight_scale"]
    codes = (packed[..., None] >> torch.arange(0, 32, 4, device=packed.device)).flatten(2) & 15
    return (codes - 8).to(scales.dtype) * scales.repeat_interleave(call["group_size"], dim=2)


def fused_moe(call: quantcheck.Call, x: torch.Tensor) -> torch.Tensor:
    output = torch.zeros_like(x)
    projections = [weights(call, name) for name in ("gate_proj", "up_proj", "down_proj")]
    for expert, (gate, up, down) in enumerate(zip(*projections, strict=True)):
        token, choice = torch.where(call["topk_ids"] == expert)
        y = (torch.nn.functional.silu(x[token] @ gate.T) * (x[token] @ up.T)) @ down.T
        output.index_add_(0, token, y * call["topk_weights"][token, choice, None].to(y.dtype))
    return output


@implementation.operation("moe.experts")
def experts(call: quantcheck.Call) -> torch.Tensor:
    """hidden_states is [M, H], and topk_ids and topk_weights are [M, T]."""
    call.refuse_unless(layout="compressed-tensors-int4", symmetric=True, act_order=False)
    call.refuse_unless(group_size=[32, 64, 128])
    return fused_moe(call, call["hidden_states"])  # Call your kernel here.

"""A W4A16 MoE layer in plain PyTorch. Run: quantcheck run --impl torch_moe.py --suite moe"""

import quantcheck
import torch

implementation = quantcheck.Implementation({"moe.layouts": "compressed-tensors-int4"})


def weights(call: quantcheck.Call, projection: str) -> torch.Tensor:
    packed, scales = call[f"{projection}.weight_packed"], call[f"{projection}.weight_scale"]
    codes = (packed[..., None] >> torch.arange(0, 32, 4)).flatten(2) & 15
    return (codes - 8).to(scales.dtype) * scales.repeat_interleave(call["group_size"], dim=2)


@implementation.operation("moe.experts")
def experts(call: quantcheck.Call) -> torch.Tensor:
    call.refuse_unless(layout="compressed-tensors-int4", symmetric=True, act_order=False)
    call.refuse_unless(group_size=[32, 64, 128])
    x, output = call["hidden_states"], torch.zeros_like(call["output"])
    projections = [weights(call, name) for name in ("gate_proj", "up_proj", "down_proj")]
    for expert, (gate, up, down) in enumerate(zip(*projections, strict=True)):
        token, choice = torch.where(call["topk_ids"] == expert)
        y = (torch.nn.functional.silu(x[token] @ gate.T) * (x[token] @ up.T)) @ down.T
        output.index_add_(0, token, y * call["topk_weights"][token, choice, None].to(y.dtype))
    return output

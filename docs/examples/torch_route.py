"""A MoE layer's router in plain PyTorch: softmax, then the best experts of each token."""

import quantcheck
import torch

# What your kernel supports. For tensors on a GPU, add device="cuda".
implementation = quantcheck.Implementation({"dtypes": ["float16", "bfloat16"]})


@implementation.operation("moe.route")
def route(call: quantcheck.Call) -> dict[str, torch.Tensor]:
    """logits is [M, E], and the results are [M, T]."""
    logits, top_k = call["logits"].float(), call["topk_ids"].shape[1]
    weights, ids = logits.softmax(dim=1).topk(top_k)  # Call your kernel here.
    if call["renormalize"]:
        weights = weights / weights.sum(dim=1, keepdim=True)
    return {"topk_weights": weights, "topk_ids": ids.int()}

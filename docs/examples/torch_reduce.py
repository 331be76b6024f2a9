"""A MoE layer's last step in plain PyTorch: the weighted sum of each token's experts."""

import quantcheck
import torch

# What your kernel supports. For tensors on a GPU, add device="cuda".
implementation = quantcheck.Implementation({"dtypes": ["float16", "bfloat16"]})


@implementation.operation("moe.reduce")
def reduce(call: quantcheck.Call) -> torch.Tensor:
    """input is [M * T, H], topk_weights float32 [M, T], and the result [M, H]."""
    weights = call["topk_weights"]
    x = call["input"].unflatten(0, weights.shape)
    return (x * weights[..., None]).sum(dim=1).to(x.dtype)  # Call your kernel here.

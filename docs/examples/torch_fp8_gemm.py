"""An FP8 matrix product with block scales, in plain PyTorch."""

import quantcheck
import torch

GROUP = 128

# What your kernel supports. For tensors on a GPU, add device="cuda".
implementation = quantcheck.Implementation(
    {"fp8.numerics": "float32", "fp8.scale_forms": ["row-major", "column-major"]}
)


@implementation.operation("fp8.gemm")
def gemm(call: quantcheck.Call) -> torch.Tensor:
    """input is [M, K] with scales [M, K / 128], and weight [N, K] with [N / 128, K / 128]."""
    x = call["input"].float() * call["input_scales"].repeat_interleave(GROUP, 1)
    blocks = call["weight_scales"].repeat_interleave(GROUP, 0).repeat_interleave(GROUP, 1)
    weight = call["weight"].float() * blocks
    return (x @ weight.T).to(call["output"].dtype)  # Call your kernel here.

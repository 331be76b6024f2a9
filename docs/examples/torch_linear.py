"""A W4A16 linear layer in plain PyTorch."""

import quantcheck
import torch

# What your kernel supports. For tensors on a GPU, add device="cuda".
implementation = quantcheck.Implementation({"linear.features": ["asymmetric", "bias"]})


@implementation.operation("linear.apply")
def apply(call: quantcheck.Call) -> torch.Tensor:
    """input is [M, K], codes uint8 [N, K], and scales and zero_points [N, K / group_size]."""
    call.refuse_unless(bits=4, group_size=[32, 64, 128])
    x, group = call["input"], call["group_size"]
    scales = call["scales"].repeat_interleave(group, dim=1)
    zero_points = call["zero_points"].repeat_interleave(group, dim=1)
    weight = (call["codes"].to(x.dtype) - zero_points.to(x.dtype)) * scales
    return torch.nn.functional.linear(x, weight, call.get("bias"))  # Call your kernel here.

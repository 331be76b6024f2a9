"""A quantizer of weights in plain PyTorch: symmetric int4 in groups, rounded to nearest."""

import quantcheck
import torch

# What your kernel supports. For tensors on a GPU, add device="cuda".
implementation = quantcheck.Implementation(
    {"quantize.weight_formats": ["int4-group32", "int4-group128"]}
)


def quantize_groups(weight: torch.Tensor, group: int) -> tuple[torch.Tensor, torch.Tensor]:
    groups = weight.float().unflatten(1, (-1, group))
    scales = groups.abs().amax(dim=2).clamp(min=1e-10) / 7
    codes = (groups / scales[..., None]).round().clamp(-8, 7) + 8
    return codes.flatten(1).to(torch.uint8), scales


@implementation.operation("quantize.weights")
def quantize(call: quantcheck.Call) -> dict[str, torch.Tensor]:
    """input and codes are [M, N], with one code to a byte, and scales is [M, N / group_size]."""
    codes, scales = quantize_groups(call["input"], call["group_size"])  # Call your kernel here.
    return {"codes": codes, "scales": scales}

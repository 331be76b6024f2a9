"""A MoE layer's activation in plain PyTorch: SiLU(gate) * up."""

import quantcheck
import torch

# What your kernel supports. For tensors on a GPU, add device="cuda".
implementation = quantcheck.Implementation({"dtypes": ["float16", "bfloat16"]})


@implementation.operation("moe.activation")
def activation(call: quantcheck.Call) -> torch.Tensor:
    """input is [rows, 2 * I], with gate before up, and the result is [rows, I]."""
    gate, up = call["input"].chunk(2, dim=1)
    return torch.nn.functional.silu(gate) * up  # Call your kernel here.

"""A quantizer of activations in plain PyTorch, with one scale for each token."""

import quantcheck
import torch

# What your kernel supports. For tensors on a GPU, add device="cuda".
implementation = quantcheck.Implementation({"quantize.formats": ["fp8-token", "int8-token"]})


def quantize_rows(x: torch.Tensor, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    top = 127 if dtype == torch.int8 else 448
    scales = x.float().abs().amax(dim=1, keepdim=True).clamp(min=1e-10) / top
    codes = (x / scales).clamp(-top, top)
    return (codes.round() if dtype == torch.int8 else codes).to(dtype), scales


@implementation.operation("quantize.activations")
def quantize(call: quantcheck.Call) -> dict[str, torch.Tensor]:
    """input and codes are [M, N], and scales is float32 [M, 1]."""
    codes, scales = quantize_rows(call["input"], call["codes"].dtype)  # Call your kernel here.
    return {"codes": codes, "scales": scales}

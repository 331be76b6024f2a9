"""A quantizer of tokens in plain PyTorch. Run: quantcheck run --impl torch_quantize.py"""

import quantcheck
import torch

implementation = quantcheck.Implementation({"quantize.formats": ["fp8-token", "int8-token"]})


@implementation.operation("quantize.activations")
def quantize(call: quantcheck.Call) -> dict[str, torch.Tensor]:
    x, dtype = call["input"].float(), call["codes"].dtype  # Call your kernel in place of the rest.
    top = 127 if dtype == torch.int8 else 448
    scales = x.abs().amax(dim=1, keepdim=True).clamp(min=1e-10) / top
    codes = (x / scales).clamp(-top, top)
    return {"codes": (codes.round() if dtype == torch.int8 else codes).to(dtype), "scales": scales}

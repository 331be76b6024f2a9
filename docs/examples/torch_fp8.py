"""RMSNorm with FP8 quantization in groups, in plain PyTorch."""

import quantcheck
import torch

GROUP = 128

# What your kernel supports. For tensors on a GPU, add device="cuda".
implementation = quantcheck.Implementation(
    {
        "fp8.numerics": "float32",
        "fp8.fp8_types": ["float8_e4m3fn", "float8_e4m3fnuz"],
        "fp8.scale_forms": ["row-major", "column-major"],
        "fp8.rms_quant.features": ["residual", "any-strides"],
    }
)


def norm_and_quantize(call: quantcheck.Call, x: torch.Tensor) -> dict[str, torch.Tensor]:
    results, x = {}, x.float()
    if "residual" in call:
        x = x + call["residual"].float()
        results["sum"] = x.to(call["sum"].dtype)
    y = x * torch.rsqrt(x.square().mean(1, keepdim=True) + call["epsilon"]) * call["weight"].float()

    fp8 = call["quantized"].dtype
    top = torch.finfo(fp8).max
    groups = y.reshape(len(y), -1, GROUP)
    scales = groups.abs().amax(2).clamp(min=1e-10) / top
    results["quantized"] = (groups / scales[..., None]).clamp(-top, top).flatten(1).to(fp8)
    column_major = call["scale_form"] == "column-major"
    results["scales"] = scales.T.contiguous().T if column_major else scales.contiguous()
    return results


@implementation.operation("fp8.rms_quant")
def rms_quant(call: quantcheck.Call) -> dict[str, torch.Tensor]:
    """Gives quantized [M, N], scales [M, N / 128] in the form asked for, and perhaps sum."""
    return norm_and_quantize(call, call["input"])  # Call your kernel here.

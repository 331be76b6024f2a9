"""RMSNorm with FP8 quantization, and its consumer, in plain PyTorch.

Run: quantcheck run --impl torch_fp8.py --suite fp8
"""

import quantcheck
import torch

GROUP = 128

implementation = quantcheck.Implementation(
    {
        "fp8.numerics": "float32",
        "fp8.fp8_types": ["float8_e4m3fn", "float8_e4m3fnuz"],
        "fp8.scale_forms": ["row-major", "column-major"],
        "fp8.rms_quant.features": ["residual", "any-strides"],
    }
)


@implementation.operation("fp8.rms_quant")
def rms_quant(call: quantcheck.Call) -> dict[str, torch.Tensor]:
    results, x = {}, call["input"].float()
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


@implementation.operation("fp8.gemm")
def gemm(call: quantcheck.Call) -> torch.Tensor:
    x = call["input"].float() * call["input_scales"].repeat_interleave(GROUP, 1)
    blocks = call["weight_scales"].repeat_interleave(GROUP, 0).repeat_interleave(GROUP, 1)
    return (x @ (call["weight"].float() * blocks).T).to(call["output"].dtype)

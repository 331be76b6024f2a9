"""`torch._scaled_mm`. See docs/engines/libraries.md."""

from typing import Any

import torch

from quantcheck import Call, Implementation, option
from quantcheck._adapters._engine import Engine
from quantcheck._adapters._kernels import (
    Kernels,
    asked_activations,
    declare_schemes,
    fp8_name,
    fp8_numerics,
    refuse_other_schemes,
    uses_fnuz,
)
from quantcheck._adapters._libraries import blas_refusals, require_multiples
from quantcheck._implementation import no_such

library = Engine("torch")
scaled_mm = library.find(":_scaled_mm")

BLOCK = 128

on_gpu = torch.cuda.is_available()
if (accumulation := option("accumulation", "exact")) not in ("exact", "fast"):
    raise no_such("accumulation", accumulation, ["exact", "fast"])
fp8 = fp8_name(torch.float8_e4m3fnuz if uses_fnuz() else torch.float8_e4m3fn)
has_blocks = on_gpu and torch.version.hip is None and torch.cuda.get_device_capability() == (9, 0)
# The CPU has only scales by tensor.
units = ["tensor", "static"] + ["token"] * on_gpu + ["group128"] * has_blocks
schemes = {f"unpacked-{fp8}": " ".join(f"{fp8}-{unit}" for unit in units)}

implementation = Implementation(
    {
        "version": library.version,
        "numerics": fp8_numerics(fast=accumulation == "fast"),
        "linear.features": "bias tensor channel block" if on_gpu else "bias tensor",
        "linear.size_multiple": 16,
    },
    device="cuda" if on_gpu else "cpu",
)
declare_schemes(implementation, schemes)
kernels = Kernels(implementation, ["tensor"] + ["row"] * on_gpu + ["block"] * has_blocks)


def quantize(call: Call, unit: str) -> tuple[Any, Any]:
    """The input's codes, and their scales [M, G] or [1, 1]. PyTorch leaves this to its caller."""
    x, fp8_type = call["input"].float(), call["codes"].dtype
    most = torch.finfo(fp8_type).max
    groups = x.reshape(1 if unit in ("tensor", "static") else len(x), 1, -1)
    if unit == "group128":
        groups = x.reshape(len(x), -1, BLOCK)
    scales = groups.abs().amax(2).clamp(min=1e-30) / most
    if unit == "static":
        scales = call["input_scale"].reshape(1, 1)
    return (groups / scales[..., None]).clamp(-most, most).to(fp8_type).reshape(x.shape), scales


@implementation.operation("linear.apply")
def apply(call: Call) -> Any:
    refuse_other_schemes(call, schemes)
    require_multiples(call, n=16, k=16)
    activations, weight, w_scales = asked_activations(call), call["codes"], call["scales"]
    unit = activations.rpartition("-")[2]
    codes, x_scales = quantize(call, unit)
    options = {"out_dtype": call["input"].dtype, "use_fast_accum": accumulation == "fast"}
    if unit == "group128":
        kernels.report(call, "block", activations)
        # It takes no bias, and wants tokens and groups both in fours, with the scales by columns.
        pad = torch.nn.functional.pad
        rows, groups = -len(codes) % 4, -w_scales.shape[1] % 4
        codes = pad(codes.view(torch.uint8), (0, groups * BLOCK, 0, rows)).view(weight.dtype)
        weight = pad(weight.view(torch.uint8), (0, groups * BLOCK)).view(weight.dtype)
        x_scales, w_scales = (
            pad(x_scales.T, (0, rows, 0, groups)).contiguous(),
            pad(w_scales, (0, groups)),
        )
        output = scaled_mm(codes, weight.T, x_scales.T, w_scales.T, out_dtype=options["out_dtype"])
        return output[: len(call["input"])] + call.get("bias", 0)
    if unit != "token" and call["block_rows"] == 0:
        kernels.report(call, "tensor", activations)
    else:
        kernels.report(call, "row", activations)
        x_scales = x_scales.expand(len(codes), 1).contiguous()
        w_scales = w_scales.reshape(1, -1).expand(1, len(weight)).contiguous()
    with blas_refusals():
        return scaled_mm(codes, weight.T, x_scales, w_scales, call.get("bias"), **options)

"""Triton's dense GEMMs, and the quantizers that feed them."""

from __future__ import annotations

from typing import Any

import torch

from quantcheck import Call, Implementation, Refusal
from quantcheck._adapters._engine import Engine, needed_by
from quantcheck._adapters._kernels import (
    Kernels,
    asked_activations,
    declare_schemes,
    fp8_name,
    fp8_numerics,
    refuse_other_schemes,
)
from quantcheck._adapters._quantizers import QUANTIZE, offer_quantizers
from quantcheck._adapters.aiter._machine import Machine

GEMMS = ("gemm_a8w8", "gemm_a8w8_blockscale", "gemm_a16w8_blockscale", "gemm_afp4wfp4")
QUANT = "ops.triton.quant"
BLOCK = 128


def offer(implementation: Implementation, aiter: Engine, machine: Machine) -> None:
    fp8 = fp8_name(machine.fp8_type)
    schemes = {
        "unpacked": "int8-token int8-tensor int8-static",
        f"unpacked-{fp8}": f"float {fp8}-token {fp8}-tensor {fp8}-static {fp8}-group128",
    }
    # MXFP4 came with the GPUs whose FP8 is OCP's. The interpreter has no scaled product.
    if fp8 == "fp8" and machine.device != "cpu":
        schemes["unpacked-mxfp4"] = "mxfp4"
    declare_schemes(implementation, schemes)
    implementation.declare("linear.bits", 8)
    implementation.declare("linear.features", f"bias channel tensor unpacked-{fp8}:block")
    implementation.declare("linear.numerics", fp8_numerics(fast=True))
    kernels = Kernels(implementation, GEMMS)
    with needed_by("linear.apply"):
        implementation.operation("linear.apply")(Dense(aiter, machine, kernels, schemes).apply)
    with needed_by(QUANTIZE):
        by_unit = _find_quantizers(aiter)
        formats = [f"{element}-{unit}" for element in ("int8", fp8) for unit in by_unit]

        def quantize(call: Call) -> tuple[Any, Any]:
            return _quantize(by_unit, call, call["format"], call["codes"].dtype)

        offer_quantizers(implementation, dict.fromkeys(formats, quantize))


def _find_quantizers(aiter: Engine) -> dict[str, Any]:
    names = {
        "token": "dynamic_per_token",
        "tensor": "dynamic_per_tensor",
        "static": "static_per_tensor",
    }
    return {unit: aiter.find(f"{QUANT}.quant:{name}_quant_fp8_i8") for unit, name in names.items()}


def _quantize(
    by_unit: dict[str, Any], call: Call, name: str, dtype: torch.dtype
) -> tuple[Any, Any]:
    """The input's codes and scales, in the format of that name."""
    x, unit = call["input"], name.rpartition("-")[2]
    codes = torch.empty_like(x, dtype=dtype)
    count = len(x) if unit == "token" else 1
    scales = call.get("input_scale", x.new_zeros(count, dtype=torch.float32))
    by_unit[unit](codes, x, scales)
    return codes, scales


class Dense:
    def __init__(
        self, aiter: Engine, machine: Machine, kernels: Kernels, schemes: dict[str, str]
    ) -> None:
        self._dtypes, self._kernels, self._schemes = machine.dtypes, kernels, schemes
        self._gemms = {name: aiter.find(f"ops.triton.gemm.basic.{name}:{name}") for name in GEMMS}
        self._quantizers = _find_quantizers(aiter)
        self._to_groups = aiter.find(f"{QUANT}.fused_fp8_quant:fused_flatten_fp8_group_quant")
        self._to_mxfp4 = aiter.find(f"{QUANT}.quant:dynamic_mxfp4_quant")

    def apply(self, call: Call) -> Any:
        refuse_other_schemes(call, self._schemes)
        x, weight, scales = call["input"], call["codes"], call["scales"]
        into = {"dtype": x.dtype, "y": call["output"]}
        activations = asked_activations(call)
        if x.dtype not in self._dtypes:
            raise Refusal("Triton's interpreter cannot multiply bfloat16")
        if activations == "mxfp4":
            gemm = self._choose(call, "gemm_afp4wfp4", activations)
            codes, x_scales = self._to_mxfp4(x)
            output = gemm(codes, weight[:, 1::2] << 4 | weight[:, ::2], x_scales, scales, **into)
        elif call["block_rows"] != BLOCK:
            return self._by_rows(call, into)
        elif activations == "float":
            gemm = self._choose(call, "gemm_a16w8_blockscale", activations)
            output = gemm(x, weight, scales, **into)
        else:
            gemm = self._choose(call, "gemm_a8w8_blockscale", activations)
            codes, x_scales = self._to_groups(x[:, None], BLOCK, dtype_quant=weight.dtype)
            output = gemm(codes, weight, x_scales, scales, **into)
        return output + call["bias"] if "bias" in call else output

    def _by_rows(self, call: Call, into: dict[str, Any]) -> Any:
        call.refuse_unless(bits=8, group_size=0, symmetric=True)
        x, weight, activations = call["input"], call["codes"], asked_activations(call)
        if weight.dtype == torch.uint8:
            weight = (weight ^ 128).view(torch.int8)
        if activations == "float":
            # AITER has no GEMM for this, so an engine would quantize each token.
            activations = f"{fp8_name(weight.dtype)}-token"
        gemm = self._choose(call, "gemm_a8w8", activations)
        codes, x_scales = _quantize(self._quantizers, call, activations, weight.dtype)
        w_scales = call["scales"].float().flatten().expand(len(weight)).contiguous()
        x_scales = x_scales.expand(len(x)).contiguous()
        return gemm(codes, weight, x_scales, w_scales, call.get("bias"), **into)

    def _choose(self, call: Call, kernel: str, activations: str) -> Any:
        self._kernels.report(call, kernel, activations)
        return self._gemms[kernel]

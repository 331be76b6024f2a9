"""The linear layer of torchao's quantized tensors. See docs/engines/libraries.md."""

from typing import Any

import torch

from quantcheck import Call, Implementation
from quantcheck._adapters._engine import Engine
from quantcheck._adapters._kernels import (
    Kernels,
    asked_activations,
    best_device,
    declare_schemes,
    fp8_numerics,
    refuse_other_schemes,
)
from quantcheck._adapters._libraries import (
    INT4_GROUP_SIZES,
    autotune_by_lot,
    blas_refusals,
    int4_scales_and_zeros,
    signed_codes,
)

library = Engine("torchao")
WORKFLOWS = "quantization.quantize_.workflows"
Int4, Int8, Intx, Float8 = (
    library.find(f"{WORKFLOWS}:{name}Tensor")
    for name in ("Int4TilePackedTo4d", "Int8", "IntxUnpackedToInt8", "Float8")
)
int8_input = library.find(f"{WORKFLOWS}:QuantizeTensorToInt8Kwargs")
mm_config = library.find("float8.inference:Float8MMConfig")
units = library.find("quantization.granularity")
GRANULARITIES = {
    "token": units.PerRow(),
    "tensor": units.PerTensor(),
    "group128": units.PerBlock([1, 128]),
}
NUMERICS = {Int4: "float-zero-points", Int8: "rounded-before-scale"}
# Its int4 tensor pads K to a multiple of this.
INT4_K = 1024

on_gpu = best_device() == "cuda"
schemes = {"unpacked": "float int8-token int8-tensor int8-static", "unpacked-fp8": "float"}
if on_gpu:
    autotune_by_lot()
    schemes["unpacked-fp8"] += " fp8-token fp8-tensor fp8-group128"

implementation = Implementation(
    {
        "version": library.version,
        "numerics": [fp8_numerics(fast=True), "rounded-scales"],
        "linear.bits": [2, 3, 4, 5, 6, 8],
        "linear.features": "bias asymmetric channel tensor unpacked-fp8:block",
        "linear.int8_max": 127.5,
    },
    device=best_device(),
)
declare_schemes(implementation, schemes)
kernels = Kernels(implementation, [kind.__name__ for kind in (Int4, Int8, Intx, Float8)])


def block_of(call: Call) -> list[int]:
    outputs, inputs = call["codes"].shape
    return [call["block_rows"] or outputs, call["group_size"] or inputs]


def int4_weight(call: Call) -> Any:
    codes, pad = call["codes"], torch.nn.functional.pad
    extra = -codes.shape[1] % INT4_K
    padded = pad(codes, (0, extra))
    packed = torch._convert_weight_to_int4pack(padded[:, ::2] << 4 | padded[:, 1::2], 8)
    pairs = pad(int4_scales_and_zeros(call), (0, 0, 0, 0, 0, extra // call["group_size"]))
    return Int4(packed, pairs, block_of(call), codes.shape)


def integer_layer(call: Call, unit: str) -> tuple[Any, str]:
    """The weight, and the format that it will quantize the input to."""
    x, bits, scales = call["input"], call["bits"], call["scales"]
    if (
        bits == 4
        and on_gpu
        and x.dtype == torch.bfloat16
        and call["group_size"] in INT4_GROUP_SIZES
    ):
        return int4_weight(call), "float"
    if bits != 8 or not call["symmetric"]:
        zeros = (call["zero_points"].short() - 2 ** (bits - 1)).char()
        codes, element = signed_codes(call), getattr(torch, f"int{bits}")
        return Intx(codes, scales, zeros, element, block_of(call), x.dtype, None), "float"
    weight = Int8(signed_codes(call), scales.float(), block_of(call), x.dtype)
    if unit == "static":
        weight.act_quant_kwargs = int8_input(GRANULARITIES["tensor"])
        weight.act_quant_scale = call["input_scale"].reshape(1, 1)
    elif unit != "float":
        weight.act_quant_kwargs = int8_input(GRANULARITIES[unit])
    return weight, asked_activations(call)


def fp8_layer(call: Call, unit: str) -> tuple[Any, Any, str]:
    """The input, the weight, and the input's format."""
    x = call["input"]
    fast = mm_config(use_fast_accum=True)
    weight = Float8(call["codes"], call["scales"], block_of(call), fast, dtype=x.dtype)
    if unit == "float":
        return x, weight, unit
    # torchao's configs scale both operands by rows, or both by tensors.
    unit = {0: "tensor", 1: "token"}.get(call["block_rows"], unit)
    return Float8.from_hp(x, granularity=GRANULARITIES[unit]), weight, f"fp8-{unit}"


@implementation.operation("linear.apply")
def apply(call: Call) -> Any:
    refuse_other_schemes(call, schemes)
    x, unit = call["input"], asked_activations(call).rpartition("-")[2]
    if call["layout"] == "unpacked":
        weight, activations = integer_layer(call, unit)
    else:
        x, weight, activations = fp8_layer(call, unit)
    kernels.report(call, type(weight).__name__, activations, NUMERICS.get(type(weight), ""))
    with blas_refusals():
        return torch.nn.functional.linear(x, weight, call.get("bias"))

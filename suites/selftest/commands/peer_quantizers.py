"""Quantizers that share nothing with the references: `--set peer=` picks PyTorch or a library."""

import quantcheck
import torch
import torch.nn.functional as F

PEER = quantcheck.option("peer", "torch")
if PEER == "compressed-tensors":
    from compressed_tensors.quantization import QuantizationArgs, quantize, utils

    # It would compile its cast to FP4, once for each shape.
    torch.compiler.set_stance("force_eager")

ACTIVATIONS = [
    *("int8-token", "int8-tensor", "int8-static", "int8-static-asymmetric"),
    *("int8-token-asymmetric", "fp8-group128-ue8m0", "fp8-static", "fp8fnuz-token"),
]
DECLARATIONS = {
    "torch": {
        "quantize.formats": ACTIVATIONS,
        "quantize.features": ["residual", "zero-padding"],
        "quantize.integer_ties": "even",
        "quantize.asymmetric_range": "with-zero",
    },
    "compressed-tensors": {
        "quantize.weight_formats": [
            *("int4-group32", "int4-group128-asymmetric", "int8-channel", "int8-tensor-asymmetric"),
            *("fp8-channel", "fp8-block128", "mxfp4", "nvfp4"),
        ],
        "dtypes": ["bfloat16", "float32"],
        "quantize.symmetric_rule": "half-range",
        "quantize.arithmetic": "input",
    },
}[PEER]
implementation = quantcheck.Implementation(DECLARATIONS)


def tiles_of(x, call):
    """[blocks, rows, groups, columns]: the values that share a scale lie along axes 1 and 3."""
    rows, cols = call["block_rows"] or x.shape[0], call["group_size"] or x.shape[1]
    return x.reshape(x.shape[0] // rows, rows, x.shape[1] // cols, cols)


def by_torch(x, call):
    dtype, tiles, zero, outputs = call["codes"].dtype, tiles_of(x.float(), call), 0, {}
    limits = torch.iinfo(dtype) if dtype == torch.int8 else torch.finfo(dtype)
    if "input_scale" in call:
        scale, zero = call["input_scale"], call.get("input_zero_point") or 0
    else:
        least = tiles.amin((1, 3), keepdim=True).clamp(max=0)
        greatest = tiles.amax((1, 3), keepdim=True).clamp(min=0)
        scale = torch.maximum(-least, greatest).clamp(min=1e-10) / limits.max
        if call["format"].endswith("ue8m0"):
            scale = scale.log2().ceil().exp2()
        if "zero_points" in call:
            scale = (greatest - least).clamp(min=1e-10) / 255
            zero = (-128 - least / scale).round()
            outputs["zero_points"] = zero[:, 0, :, 0].int()
        outputs["scales"] = scale[:, 0, :, 0]
    codes = (tiles / scale).round() + zero if dtype == torch.int8 else tiles / scale
    return outputs | {"codes": codes.clamp(limits.min, limits.max).reshape(x.shape).to(dtype)}


def rms_norm(call):
    x = call["input"] + call["residual"] if "residual" in call else call["input"]
    normed = F.rms_norm(x.float(), x.shape[1:], eps=call["epsilon"]).to(x.dtype) * call["weight"]
    return by_torch(normed, call) | ({"sum": x} if "sum" in call else {})


def silu_mul(call):
    gate, up = call["input"].chunk(2, dim=1)
    return by_torch(F.silu(gate) * up, call)


def swizzle(call):
    x, (rows, groups) = call["input"], call["output"].shape
    padded = F.pad(x, (0, groups - x.shape[1], 0, rows - x.shape[0]))
    return padded.view(-1, 4, 32, groups // 4, 4).permute(0, 3, 2, 1, 4).reshape(rows, groups)


def by_compressed_tensors(call):
    name, x, outputs = call["format"], call["input"], {}
    kind = {"type": "int" if name.startswith("int") else "float", "symmetric": call["symmetric"]}
    if name.endswith("fp4"):
        kind["scale_dtype"] = torch.uint8 if name == "mxfp4" else torch.float8_e4m3fn
    args = QuantizationArgs(num_bits=call["bits"], group_size=call["group_size"] or None, **kind)
    divisor = utils.generate_gparam(x.min(), x.max()) if name == "nvfp4" else None
    tiles = tiles_of(x, call)
    ends = tiles.amin((1, 3), keepdim=True), tiles.amax((1, 3), keepdim=True)
    scale, zero = utils.calculate_qparams(*ends, args, divisor)
    by_tensor = QuantizationArgs(num_bits=call["bits"], **kind)
    codes = quantize(tiles, scale, zero, by_tensor, global_scale=divisor).reshape(x.shape).float()

    middle = 2 ** (call["bits"] - 1) if name.startswith("int") else 0
    if name.endswith("fp4"):
        magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
        codes = torch.bucketize(codes.abs(), magnitudes) + 8 * (codes < 0)
    if name == "mxfp4":
        scale = scale.float().log2() + 127
    if divisor is not None:
        outputs["global_scale"] = 1 / divisor
    if "zero_points" in call:
        outputs["zero_points"] = zero[:, 0, :, 0].int() + middle
    outputs |= {"codes": codes + middle, "scales": scale[:, 0, :, 0]}
    return {name: tensor.to(call[name].dtype) for name, tensor in outputs.items()}


if PEER == "torch":
    implementation.operation("quantize.activations")(lambda call: by_torch(call["input"], call))
    for operation in (rms_norm, silu_mul, swizzle):
        implementation.operation(f"quantize.{operation.__name__}")(operation)
else:
    implementation.operation("quantize.weights")(by_compressed_tensors)

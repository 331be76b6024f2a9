"""Every unpacked scheme in plain PyTorch, from the manual alone. The tests run it as --impl."""

import quantcheck
import torch

FAULT = quantcheck.option("fault", "none")
LAYOUTS = ["fp8", "fp8fnuz", "mxfp8", "mxfp6-e2m3", "mxfp6-e3m2", "mxfp4", "nvfp4", "nf4"]
UNITS = ["token", "tensor", "static", "group128"]
FORMATS = [f"{kind}-{unit}" for kind in ("int8", "fp8", "fp8fnuz") for unit in UNITS]
FORMATS += ["int8-token-asymmetric", "int8-static-asymmetric", "fp8-group128-ue8m0", "float"]
FORMATS += ["mxfp8", "mxfp6-e2m3", "mxfp6-e3m2", "mxfp4", "nvfp4"]
implementation = quantcheck.Implementation(
    {
        "layouts": ["unpacked"] + [f"unpacked-{name}" for name in LAYOUTS],
        "activations": FORMATS,
        "bits": [2, 3, 4, 8],
        "linear.features": "asymmetric act-order channel tensor block bias partial-group",
        "moe.features": "asymmetric act-order channel tensor block",
        "linear.size_multiple": 4,
        "numerics": "float32",
        "mx_scale_rule": "floor",
        "kernels": ["weight-only", "quantized", "unused"],
    }
)


def levels(exponent_bits, mantissa_bits, bias, count=None):
    """The values of a small float type's codes without a sign."""
    codes = torch.arange(count or 2 ** (exponent_bits + mantissa_bits))
    exponent, mantissa = codes >> mantissa_bits, codes % 2**mantissa_bits
    return (mantissa / 2**mantissa_bits + (exponent > 0)) * 2.0 ** (exponent.clamp(min=1) - bias)


TYPES = {
    "fp8": levels(4, 3, 7, 127),
    "fp8fnuz": levels(4, 3, 8),
    "mxfp8": levels(4, 3, 7, 127),
    "mxfp6-e2m3": levels(2, 3, 1),
    "mxfp6-e3m2": levels(3, 2, 3),
    "mxfp4": levels(2, 1, 1),
    "nvfp4": levels(2, 1, 1),
}


def nearest(values, table):
    """Ties go to the even code."""
    middles = (table[1:] + table[:-1]) / 2
    down, up = (torch.bucketize(values.abs(), middles, right=side) for side in (False, True))
    return table[torch.where(down % 2 == 0, down, up)] * values.sign()


def over_groups(x, size, reduce):
    padded = torch.nn.functional.pad(x, (0, -x.shape[1] % size))
    return reduce(padded.unflatten(1, (-1, size))).repeat_interleave(size, 1)[:, : x.shape[1]]


def quantized(x, name, tensors):
    if name == "float" or FAULT == "stays-float":
        return x
    kind = name if name in TYPES else name.split("-")[0]
    size = {"nvfp4": 16}.get(name, 32 if name in TYPES else 128 if "group" in name else x.shape[1])
    amax = over_groups(x.abs(), size, lambda groups: groups.amax(2)).clamp(min=1e-10)
    largest = 127 if kind == "int8" else TYPES[kind][-1].item()
    scale, zero = (amax.max() if "tensor" in name else amax) / largest, 0
    if "static" in name:
        scale, zero = tensors("input_scale"), tensors("input_zero_point", 0)
    elif "asymmetric" in name:
        low = x.amin(1, keepdim=True)
        scale = ((x.amax(1, keepdim=True) - low) / 255).clamp(min=1e-12)
        zero = (-128 - low / scale).round()
    elif "ue8m0" in name:
        scale = 2 ** scale.log2().ceil()
    elif name == "nvfp4":
        outer = tensors("input_scale")
        scale = nearest(scale / outer, TYPES["fp8"]) * outer
    elif name in TYPES:
        scale = 2.0 ** (amax.frexp().exponent - torch.tensor(largest).frexp().exponent)
    quotient = (x / scale).nan_to_num(0, 0, 0)
    if kind != "int8":
        return nearest(quotient, TYPES[kind]) * scale
    if FAULT == "no-zero-point" and "static" in name:
        zero = 0
    return ((quotient.round() + zero).clamp(-128, 127) - zero) * scale


def weights(call, tensors):
    codes, scales = tensors("codes"), tensors("scales")
    n, k = codes.shape
    rows = torch.arange(n) // (call["block_rows"] or n)
    groups = tensors("group_map", torch.arange(k) // (call["group_size"] or k))
    kind = call["layout"].removeprefix("unpacked").removeprefix("-")
    scales = 2.0 ** (scales.float() - 127) if scales.dtype == torch.uint8 else scales.float()
    if not kind:
        values = codes.float() - tensors("zero_points")[rows][:, groups].float()
    elif kind == "nf4":
        values = tensors("levels")[codes.long()]
    elif codes.dtype == torch.uint8:
        values = torch.cat([TYPES[kind], -TYPES[kind]])[codes.long()]
    else:
        values = codes.float()
    return values * (scales * tensors("global_scale", 1))[rows][:, groups]


def used_format(call, tokens):
    """Like an engine that keeps small batches float, which only its fact can tell."""
    name = call.get("activations", "float")
    name = "float" if tokens == 3 else name
    if FAULT != "says-nothing":
        call.fact("activations", "fp8-static" if FAULT == "no-such-scale" else name)
    call.fact("kernel", "weight-only" if name == "float" else "quantized")
    return name


@implementation.operation("linear.apply")
def apply(call):
    x = quantized(call["input"].float(), used_format(call, len(call["input"])), call.get)
    y = x @ weights(call, call.get).T
    return (y + call["bias"].float() if "bias" in call else y).to(call["input"].dtype)


@implementation.operation("moe.experts")
def experts(call):
    def of(projection, expert):
        def tensors(suffix, default=None):
            stacked = call.get(f"{projection}.{suffix}")
            return default if stacked is None else stacked[expert]

        return tensors

    def project(projection, x):
        x = quantized(x, name, of(projection, 0))
        y = torch.empty(len(x), call[f"{projection}.codes"].shape[1])
        for expert in ids.unique():
            y[ids == expert] = x[ids == expert] @ weights(call, of(projection, expert)).T
        return y

    tokens, top_k = call["topk_ids"].shape
    ids, name = call["topk_ids"].flatten(), used_format(call, tokens)
    x = call["hidden_states"].float().repeat_interleave(top_k, 0)
    inner = torch.nn.functional.silu(project("gate_proj", x)) * project("up_proj", x)
    y = project("down_proj", inner).unflatten(0, (tokens, top_k)) * call["topk_weights"][..., None]
    return y.sum(1).to(call["output"].dtype)

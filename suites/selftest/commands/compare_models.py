"""Small models in numpy, quantizers that `compare` must accept, and writers of a few layouts."""

import json
from pathlib import Path

import pytest
from support import quantcheck_json
from tensor_files import write_raw

np = pytest.importorskip("numpy")

HIDDEN, WIDTH, HEADS, KV_HEADS, HEAD, LAYERS, EXPERTS, GROUP = 128, 192, 4, 2, 32, 3, 3, 32
CONFIG = {
    "model_type": "llama",
    "hidden_size": HIDDEN,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "num_hidden_layers": LAYERS,
}
ATTENTION = {"q": HIDDEN, "k": KV_HEADS * HEAD, "v": KV_HEADS * HEAD, "o": HIDDEN}
FEED_FORWARD = {"gate": (WIDTH, HIDDEN), "up": (WIDTH, HIDDEN), "down": (HIDDEN, WIDTH)}
TYPES = {"float32": "F32", "float16": "F16", "int32": "I32", "int64": "I64", "uint8": "U8"}
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
E4M3 = np.array([(c % 8 + 8 * (c > 7)) * 2.0 ** (max(c // 8, 1) - 10) for c in range(127)])


def blocks_of(layer, experts):
    block = f"model.layers.{layer}.mlp"
    return [f"{block}.experts.{expert}" for expert in range(experts)] or [block]


def float_model(seed=0, experts=0):
    """Weights with heavy tails, whose rows and columns differ in size, as real ones do."""
    random = np.random.default_rng(seed)

    def matrix(rows, cols):
        sizes = random.lognormal(0, 0.2, (rows, 1)) * random.lognormal(0, 0.2, cols)
        return 0.02 * sizes * random.standard_t(8, (rows, cols))

    model = {"model.embed_tokens.weight": matrix(64, HIDDEN), "lm_head.weight": matrix(64, HIDDEN)}
    for layer in range(LAYERS):
        prefix = f"model.layers.{layer}"
        for norm in ("input", "post_attention"):
            model[f"{prefix}.{norm}_layernorm.weight"] = random.uniform(0.5, 1.5, HIDDEN)
        for name, rows in ATTENTION.items():
            model[f"{prefix}.self_attn.{name}_proj.weight"] = matrix(rows, HIDDEN)
        model[f"{prefix}.self_attn.v_proj.bias"] = random.normal(0, 1, ATTENTION["v"])
        if experts:
            model[f"{prefix}.mlp.gate.weight"] = matrix(experts, HIDDEN)
        for block in blocks_of(layer, experts):
            for name, shape in FEED_FORWARD.items():
                model[f"{block}.{name}_proj.weight"] = matrix(*shape)
    return model


def smoothed(model, experts=0):
    """As AWQ does it: the largest and the least of each set of factors multiply to 1."""
    random, model = np.random.default_rng(1), {name: w.copy() for name, w in model.items()}

    def move(producers, consumers, repeat=lambda factors: factors):
        factors = random.lognormal(0, 0.5, len(model[producers[0]]))
        factors /= np.sqrt(factors.max() * factors.min())
        for name in producers:
            model[name] = (model[name].T / factors).T
        for name in consumers:
            model[f"{name}.weight"] *= repeat(factors)

    for layer in range(LAYERS):
        prefix, blocks = f"model.layers.{layer}", blocks_of(layer, experts)
        attention = f"{prefix}.self_attn"
        move([f"{prefix}.input_layernorm.weight"], [f"{attention}.{n}_proj" for n in "qkv"])
        move(
            [f"{attention}.v_proj.weight", f"{attention}.v_proj.bias"],
            [f"{attention}.o_proj"],
            lambda factors: factors.reshape(KV_HEADS, HEAD).repeat(HEADS // KV_HEADS, 0).ravel(),
        )
        fed = [f"{block}.{name}_proj" for block in blocks for name in ("gate", "up")]
        router = [f"{prefix}.mlp.gate"] if experts else []
        move([f"{prefix}.post_attention_layernorm.weight"], fed + router)
        for block in blocks:
            move([f"{block}.up_proj.weight"], [f"{block}.down_proj"])
    return model


def rounded(weights, bits=4, kept=1.0):
    """Codes, and for each group a scale and a zero point. It keeps that share of the range."""
    groups = weights.reshape(len(weights), -1, GROUP)
    low, high = kept * groups.min(2).clip(max=0), kept * groups.max(2).clip(min=0)
    scales = ((high - low) / (2**bits - 1)).clip(min=1e-8)
    zeros = np.round(-low / scales)
    codes = np.round(groups / scales[..., None] + zeros[..., None]).clip(0, 2**bits - 1)
    return codes.reshape(weights.shape), scales, zeros


def clipped(weights, bits=4):
    return rounded(weights, bits, kept=0.6)


def compensated(weights, bits=4):
    """GPTQ, on few and correlated inputs, of which one is massive and one always zero."""
    cols, random = weights.shape[1], np.random.default_rng(2)
    inputs = random.normal(size=(64, 24)) @ random.normal(size=(24, cols))
    inputs[:, 3] *= 10
    inputs[:, 7] = 0
    hessian = inputs.T @ inputs
    hessian += 0.01 * np.diag(hessian).mean() * np.eye(cols)
    spread = np.linalg.cholesky(np.linalg.inv(hessian)).T
    weights = weights * inputs.any(0)
    codes, scales, zeros = rounded(weights, bits)
    for col in range(cols):
        scale, zero = scales[:, col // GROUP], zeros[:, col // GROUP]
        codes[:, col] = np.round(weights[:, col] / scale + zero).clip(0, 2**bits - 1)
        error = (weights[:, col] - scale * (codes[:, col] - zero)) / spread[col, col]
        weights[:, col:] -= np.outer(error, spread[col, col:])
    return codes, scales, zeros


def in_words(codes, bits=4, order=None):
    """Along the last axis, low bits first."""
    slots = codes.astype(np.uint32).reshape(*codes.shape[:-1], -1, 32 // bits)
    slots = slots[..., order] if order else slots
    return (slots << np.arange(0, 32, bits, dtype=np.uint32)).sum(-1, np.uint32).view(np.int32)


def as_compressed_tensors(codes, scales, zeros, bits=4):
    return {
        "weight_packed": in_words(codes, bits),
        "weight_scale": scales,
        "weight_zero_point": in_words(zeros.T, bits).T,
        "weight_shape": np.array(codes.shape),
    }


def compressed_tensors_config(bits=4, **more):
    weights = {"num_bits": bits, "symmetric": False, "strategy": "group", "group_size": GROUP}
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    return {"quant_method": "compressed-tensors", "config_groups": groups, **more}


def as_awq(codes, scales, zeros):
    order = [0, 2, 4, 6, 1, 3, 5, 7]
    words = {"qweight": in_words(codes.T, 4, order), "qzeros": in_words(zeros.T, 4, order)}
    return words | {"scales": scales.T}


def as_gptq_in_act_order(weights):
    order = np.random.default_rng(3).permutation(weights.shape[1])
    codes, scales, zeros = rounded(weights[:, order])
    places = np.argsort(order)
    words = {"qweight": in_words(codes[:, places]).T, "qzeros": in_words(zeros.T)}
    return words | {"scales": scales.T, "g_idx": (places // GROUP).astype(np.int32)}


def nearest(values, levels, sign_bit):
    codes = np.searchsorted((levels[1:] + levels[:-1]) / 2, np.abs(values))
    return (codes + sign_bit * (values < 0)).astype(np.uint8)


def as_fp8_blocks(weights):
    tiles = weights.reshape(-1, 64, weights.shape[1] // 64, 64)
    scales = np.abs(tiles).max((1, 3), keepdims=True) / 448
    codes = nearest(tiles / scales, E4M3, 128).reshape(weights.shape)
    return {"weight": ("F8_E4M3", codes), "weight_scale_inv": scales[:, 0, :, 0]}


def as_mxfp4(weights):
    groups = weights.reshape(len(weights), -1, 32)
    exponents = np.floor(np.log2(np.abs(groups).max(2))) - 2
    codes = nearest(groups / 2 ** exponents[..., None], E2M1, 8)
    scales = (exponents + 127).astype(np.uint8)
    return {"blocks": codes[..., ::2] | codes[..., 1::2] << 4, "scales": scales}


def packed_model(model, pack):
    """`pack` gives a projection's tensors by their suffixes."""
    tensors = {}
    for name, weights in model.items():
        if name.endswith("_proj.weight"):
            tensors |= {name[: -len("weight")] + key: part for key, part in pack(weights).items()}
        else:
            tensors[name] = weights
    return tensors


def quantized(model, method=rounded, bits=4):
    return packed_model(model, lambda weights: as_compressed_tensors(*method(weights, bits), bits))


def save(folder, tensors, quantization=None, **config):
    def entry(tensor):
        dtype, values = tensor if isinstance(tensor, tuple) else (None, tensor)
        values = values.astype(np.float32) if values.dtype == np.float64 else values
        return dtype or TYPES[values.dtype.name], list(values.shape), values.tobytes()

    Path(folder).mkdir(exist_ok=True)
    write_raw(Path(folder, "model.safetensors"), {name: entry(t) for name, t in tensors.items()})
    settings = {"quantization_config": quantization} if quantization else {}
    Path(folder, "config.json").write_text(json.dumps(CONFIG | config | settings))
    return folder


def compare(tensors, original, quantization=None, status=(0, 1), **config):
    save("quantized", tensors, quantization or compressed_tensors_config(), **config)
    save("original", original, **config)
    return quantcheck_json("compare", "quantized", "original", status=status)


def errors_of(report):
    """The check of each error, by its module."""
    findings = [finding for finding in report["findings"] if finding["severity"] == "error"]
    assert len({finding["module"] for finding in findings}) == len(findings) == report["errors"]
    return {finding["module"]: finding["check"] for finding in findings}

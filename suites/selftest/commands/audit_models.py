"""Checkpoints for `audit --headers-only`: real names and sizes, in sparse files."""

import copy
import json
import math
import struct
from pathlib import Path

from support import quantcheck_json

BYTES = {
    "U8": 1,
    "I8": 1,
    "F8_E4M3": 1,
    "F16": 2,
    "BF16": 2,
    "F32": 4,
    "I32": 4,
    "U32": 4,
    "I64": 8,
    "C64": 8,
}

# From a matrix's outputs and inputs to its tensors, for each method.
TENSORS = {
    "float": lambda n, k: {"weight": ("BF16", [n, k])},
    "compressed-tensors": lambda n, k: {
        "weight_packed": ("I32", [n, k // 8]),
        "weight_scale": ("BF16", [n, k // 128]),
        "weight_zero_point": ("I32", [n // 8, k // 128]),
        "weight_shape": ("I64", [2]),
    },
    "gptq": lambda n, k: {
        "qweight": ("I32", [k // 8, n]),
        "scales": ("F16", [k // 128, n]),
        "qzeros": ("I32", [k // 128, n // 8]),
        "g_idx": ("I32", [k]),
    },
    "awq": lambda n, k: {
        "qweight": ("I32", [k, n // 8]),
        "scales": ("F16", [k // 128, n]),
        "qzeros": ("I32", [k // 128, n // 8]),
    },
    "quark": lambda n, k: {"weight": ("U8", [n, k // 2]), "weight_scale": ("U8", [n, k // 32])},
    "fp8": lambda n, k: {
        "weight": ("F8_E4M3", [n, k]),
        "weight_scale_inv": ("F32", [math.ceil(n / 128), math.ceil(k / 128)]),
    },
    "modelopt": lambda n, k: {
        "weight": ("U8", [n, k // 2]),
        "weight_scale": ("F8_E4M3", [n, k // 16]),
        "weight_scale_2": ("F32", []),
        "input_scale": ("F32", []),
    },
}

INT4 = {"num_bits": 4, "type": "int", "symmetric": False, "strategy": "group", "group_size": 128}
MXFP4 = {"dtype": "fp4", "qscheme": "per_group", "group_size": 32, "scale_format": "e8m0"}
SETTINGS = {
    "compressed-tensors": {
        "format": "pack-quantized",
        "config_groups": {"group_0": {"targets": ["Linear"], "weights": INT4}},
        "ignore": ["lm_head", r"re:.*\.gate$"],
    },
    "gptq": {"bits": 4, "group_size": 128, "sym": True, "desc_act": False},
    "awq": {"bits": 4, "group_size": 128, "zero_point": True, "version": "gemm"},
    "quark": {"global_quant_config": {"weight": MXFP4}, "exclude": ["lm_head", r"re:.*\.gate$"]},
    "fp8": {"weight_block_size": [128, 128], "activation_scheme": "dynamic"},
    "modelopt": {"quant_algo": "NVFP4", "group_size": 16, "exclude_modules": ["lm_head"]},
}
METHODS = list(SETTINGS)


def write_header(path, header, data_bytes=0):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + data_bytes)


def write_sparse(path, tensors):
    header, end = {}, 0
    for name, (dtype, shape) in tensors.items():
        begin, end = end, end + BYTES[dtype] * math.prod(shape)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}
    write_header(path, header, end)


class Model:
    def __init__(self, method, config):
        self.method = method
        self.config = config
        self.tensors = {}
        self.sizes = {}

    @property
    def settings(self):
        return self.config["quantization_config"]

    def linear(self, name, outputs, inputs, method=None):
        self.sizes[name] = outputs, inputs
        for suffix, tensor in TENSORS[method or self.method](outputs, inputs).items():
            self.tensors[f"{name}.{suffix}"] = tensor

    def parameter(self, name, *shape, dtype="BF16"):
        self.tensors[name] = dtype, list(shape)

    def feed_forward(self, block, width, hidden, method=None):
        self.linear(f"{block}.gate_proj", width, hidden, method)
        self.linear(f"{block}.up_proj", width, hidden, method)
        self.linear(f"{block}.down_proj", hidden, width, method)

    def remove(self, prefix):
        self.tensors = {n: t for n, t in self.tensors.items() if not n.startswith(prefix + ".")}

    def make_float(self, prefix):
        """Stores every linear module at or under the prefix as it is. Gives their names."""
        names = [name for name in self.sizes if f"{name}.".startswith(prefix + ".")]
        for name in names:
            self.remove(name)
            self.linear(name, *self.sizes[name], "float")
        return names

    def save(self, folder="model", shards=1):
        folder = Path(folder)
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps(self.config, indent=2))
        if shards == 1:
            write_sparse(folder / "model.safetensors", self.tensors)
            return folder
        names, weight_map = list(self.tensors), {}
        for shard in range(shards):
            file = f"model-{shard + 1:05}-of-{shards:05}.safetensors"
            held = names[shard * len(names) // shards : (shard + 1) * len(names) // shards]
            write_sparse(folder / file, {name: self.tensors[name] for name in held})
            weight_map.update(dict.fromkeys(held, file))
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
        return folder


def small_moe(method="compressed-tensors", model_type="qwen3_moe"):
    """Twelve layers, of which the first is dense, with the routers and the head in float."""
    hidden, experts = 1024, 4
    model = Model(
        method,
        {
            "model_type": model_type,
            "hidden_size": hidden,
            "num_hidden_layers": 12,
            "num_attention_heads": 8,
            "num_key_value_heads": 2,
            "intermediate_size": 2048,
            "moe_intermediate_size": 1408,
            "num_experts": experts,
            "mlp_only_layers": [0],
            "quantization_config": {"quant_method": method, **copy.deepcopy(SETTINGS[method])},
        },
    )
    model.parameter("model.embed_tokens.weight", 512, hidden)
    model.linear("lm_head", 512, hidden, "float")
    for number in range(12):
        layer = f"model.layers.{number}"
        model.parameter(f"{layer}.input_layernorm.weight", hidden)
        for name, outputs in {
            "q_proj": hidden,
            "k_proj": 256,
            "v_proj": 256,
            "o_proj": hidden,
        }.items():
            model.linear(f"{layer}.self_attn.{name}", outputs, hidden)
        if number == 0:
            model.feed_forward(f"{layer}.mlp", 2048, hidden)
            continue
        model.linear(f"{layer}.mlp.gate", experts, hidden, "float")
        for expert in range(experts):
            model.feed_forward(f"{layer}.mlp.experts.{expert}", 1408, hidden)
    return model


def header_report(target, *options, status):
    path = target.save() if isinstance(target, Model) else target
    return quantcheck_json("audit", path, "--headers-only", *options, status=status)


def audit(target, *options, status=0):
    return header_report(target, *options, status=status)["findings"]


def unchecked(target, *options):
    """What an audit that must neither pass nor fail says that it did not check, as one text."""
    return "\n".join(header_report(target, *options, status=77)["not_checked"])


def modules_of(finding):
    return [finding["module"], *finding.get("other_modules", [])]


def errors(target, *options, check=None):
    """module -> message, of an audit that must fail."""
    return {
        module: finding["message"]
        for finding in audit(target, *options, status=1)
        if finding["severity"] == "error" and check in (None, finding["check"])
        for module in modules_of(finding)
    }

"""`moe.block` in NumPy, in float16 at every step. `--set v=NAME` picks a form or a fault."""

import json
import struct
from pathlib import Path

import numpy as np
import quantcheck

implementation = quantcheck.Implementation(
    {
        "moe.layouts": "float",
        "dtypes": "float16",
        "moe.block_families": "qwen3_moe qwen2_moe deepseek_v2 deepseek_v3",
    },
    tensors="numpy",
)
V = quantcheck.option("v", "scale-weights")


def read(file):
    content = file.read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    return {
        name: np.frombuffer(
            content[start:][slice(*entry["data_offsets"])], f"f{int(entry['dtype'][1:]) // 8}"
        ).reshape(entry["shape"])
        for name, entry in json.loads(content[8:start]).items()
        if name != "__metadata__"
    }


def half(x):
    return x.astype(np.float16)


def sigmoid(x):
    return half(1 / (1 + np.exp(-x.astype(np.float32))))


def choose(scores, bias, config):
    keys = scores if V == "no-bias" else half(scores + bias)
    groups = keys.reshape(len(keys), config.get("n_group", 1), -1)
    leaders = np.sort(groups)[..., -1 if V == "group-by-best" else -2 :].sum(-1, dtype=np.float32)
    kept = np.argsort(np.argsort(-leaders)) < config.get("topk_group", 1)
    if V != "no-groups":
        keys = np.where(kept[..., None], groups, 0).reshape(keys.shape)
    return np.argsort(-keys)[:, : config["num_experts_per_tok"]]


def route(logits, bias, config):
    odds = np.exp(logits.astype(np.float32))
    softmax = half(odds / odds.sum(-1, keepdims=True))
    scores = sigmoid(logits) if config.get("scoring_func") == "sigmoid" else softmax
    ids = choose(scores, bias, config)
    weights = np.take_along_axis(half(scores + bias) if V == "bias-kept" else scores, ids, 1)
    if config["norm_topk_prob"] or V == "always-renormalized":
        weights = weights / weights.sum(-1, keepdims=True)
    return ids, weights


@implementation.operation("moe.block")
def block(call):
    folder, x = Path(call["checkpoint"]), call["hidden_states"]
    config = json.loads((folder / "config.json").read_text())
    stored = read(folder / "model.safetensors")
    tensors = {name.removeprefix(call["block"] + "."): stored[name] for name in stored}

    def linear(name, rows):
        return half(rows.astype(np.float32) @ tensors[f"{name}.weight"].astype(np.float32).T)

    def expert(name, rows):
        gate = linear(f"{name}.gate_proj", rows).astype(np.float32)
        inner = half(gate / (1 + np.exp(-gate))) * linear(f"{name}.up_proj", rows)
        return linear(f"{name}.down_proj", inner)

    ids, weights = route(linear("gate", x), tensors.get("gate.e_score_correction_bias", 0), config)
    scaling = np.float16(config.get("routed_scaling_factor", 1))
    if V not in ("scale-sum", "scale-all", "no-scaling"):
        weights = weights * scaling
    output = np.zeros_like(x)
    for number in np.unique(ids):
        token, choice = np.where(ids == number)
        output[token] += expert(f"experts.{number}", x[token]) * weights[token, choice, None]
    if V in ("scale-sum", "scale-twice"):
        output *= scaling
    if "shared_experts.up_proj.weight" in tensors and V != "no-shared":
        output += expert("shared_experts", x)
    if "shared_expert_gate.weight" in tensors:
        gate = 1 if V == "no-gate" else sigmoid(linear("shared_expert_gate", x))
        output += gate * expert("shared_expert", x)
    return output * scaling if V == "scale-all" else output

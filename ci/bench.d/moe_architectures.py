#!/usr/bin/env python3
"""Compares `quantcheck reference` with transformers 5, on a block of each of its MoE architectures.

Each block is made under the names that transformers saves, and under those that it uses in memory.
Then each config key that the block reads is changed, and removed, in turn. `reference` must be
right or refuse. Exits 1 if it is ever wrong, or computes under 90% of the architectures.
"""

import argparse
import copy
import importlib
import inspect
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file

SOURCE = Path(__file__).resolve().parents[2]
COMMAND = Path(os.environ.get("QUANTCHECK_BUILD", SOURCE / "build")) / "bin/quantcheck"
TOLERANCE, LEAST_SHARE = 1e-4, 0.9
HIDDEN, TOKENS = 16, 12

Settings = dict[str, Any]

# Sizes, by a pattern of their keys. All differ, so that no tensor fits in another's place.
SIZES = {
    "hidden_size|d_model": HIDDEN,
    "(moe_)?num_(local_)?experts|n_routed_experts": 8,
    "num_experts_per_tok(en)?|moe_(k|topk|top_k)|top_k_experts": 3,
    "moe_intermediate_size|(expert_)?ffn_hidden_size": 6,
    "intermediate_size(_mlp)?|d_ff|(en|de)coder_ffn_dim": 5,
    "(moe_)?shared?_(experts?_)?(intermediate_size|dim)": 7,
    "moe_hidden_size": 4,
    "zero_expert_num|n_group|num_expert_group": 4,
    "topk_group": 2,
    "num_attention_heads|num_key_value_heads|mamba_n_heads": 2,
    "index_num_heads": 1,
}
# What it takes for an architecture to have a MoE block at all, and all of its parts.
REQUIRED: dict[str, Settings] = {
    "dbrx": {"n_heads": 2, "attn_config": {"rope_theta": 1e4, "clip_qkv": 8.0}},
    "deepseek_v2": {"topk_method": "group_limited_greedy"},
    "deepseek_ocr2": {"num_hidden_layers": 1, "mlp_layer_types": ["sparse"]},
    "doge": {"is_moe": True},
    "dots1": {"n_shared_experts": 1},
    "ernie4_5_vl_moe": {"moe_intermediate_size": [6, 3], "head_dim": 128},
    "gemma4": {"enable_moe_block": True},
    "cohere2_moe": {"num_shared_experts": 1},
    "hunyuan_v1_moe": {"head_dim": 32},
    "laguna": {"moe_router_logit_softcapping": 2.0},
    "lfm2_moe": {"num_hidden_layers": 3, "layer_types": ["conv"] * 3},
    "nemotron_h": {"layers_block_type": ["moe"], "moe_latent_size": 4},
    "phimoe": {"num_experts_per_tok": 2},
    "qwen4_exp": {"num_hidden_layers": 1},
    "step3p7": {"swiglu_limits": [1.5] * 45, "swiglu_limits_shared": [2.5] * 45},
    "vitpose_backbone": {"part_features": 8},
    "zaya": {"num_experts_per_tok": 1},
}
OTHER_TEXTS = ("softmax", "sigmoid", "greedy", "sum")


def architectures() -> list[str]:
    models = Path(transformers.__file__).parent / "models"
    experts = re.compile(r"^class \w*(Experts|CDMoE|NaiveMoe)\(", re.MULTILINE)
    files = models.glob("*/modeling_*.py")
    return sorted(file.parent.name for file in files if experts.search(file.read_text()))


def classes_of(name: str) -> tuple[Any, Any]:
    """The class of the language model, and that of its config."""
    module = importlib.import_module(f"transformers.models.{name}.modeling_{name}")
    classes: list[Any] = [each for each in vars(module).values() if isinstance(each, type)]
    models: list[Any] = [
        model
        for model in classes
        if transformers.PreTrainedModel in model.__mro__
        and model.__module__ == module.__name__
        and not re.search("PreTrained|Talker|Vision|Stack", model.__name__)
        and any("expert" in key or key == "ffn_config" for key in vars(model.config_class))
    ]
    model = min(models, key=lambda model: not model.__name__.endswith("ForCausalLM"))
    return model, model.config_class


def small_settings(name: str, config_class: Any) -> Settings:
    def resized(keys: Any) -> Settings:
        return {key: n for key in keys for like, n in SIZES.items() if re.fullmatch(like, key)}

    defaults = config_class().to_dict()
    settings = resized(defaults) | REQUIRED.get(name, {})
    if "ffn_config" in defaults:
        settings["ffn_config"] = resized(defaults["ffn_config"])
    return settings


class Block:
    """The last MoE block of a model that is otherwise never allocated."""

    def __init__(self, model_class: Any, config: Any) -> None:
        config._experts_implementation = "eager"
        with torch.device("meta"):
            self.model = model_class(config).eval()
        modules = dict(self.model.named_modules())
        owner = re.compile(r"(.*?)(\.(text_moe\.)?experts|(?<=mlp)\.(input_linear|router_gate))")
        found = [match[1] for path in modules if (match := owner.fullmatch(path))]
        self.path = [path for path in found if not re.search("vision|shared|mtp|attention", path)][
            -1
        ]
        self.layer = int(re.findall(r"\.(\d+)", self.path)[0])
        self.module = modules[self.path]
        self.parts = {self.path: self.module}
        # Gemma has no module around its router and its experts.
        if hasattr(self.module, "self_attn"):
            self.parts = {
                f"{self.path}.{part}": getattr(self.module, part) for part in ("router", "experts")
            }
        torch.manual_seed(0)
        for part in self.parts.values():
            for tensor in part.to_empty(device="cpu").float().state_dict().values():
                tensor.normal_(std=0.5)

    def tensors(self, as_saved: bool) -> dict[str, torch.Tensor]:
        tensors = {
            f"{path}.{key}": tensor
            for path, part in self.parts.items()
            for key, tensor in part.state_dict().items()
        }
        if as_saved:
            tensors = transformers.core_model_loading.revert_weight_conversion(self.model, tensors)
        return {key: tensor.contiguous().clone() for key, tensor in tensors.items()}

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        if hasattr(self.module, "self_attn"):
            _, weights, ids = self.module.router(x)
            return self.module.experts(x, ids, weights)
        # ViTPose is told its expert.
        given = [torch.tensor(0)] if hasattr(self.module, "part_features") else []
        y = self.module(x[None].clone(), *given)
        return (y[0] if isinstance(y, tuple) else y).reshape(x.shape)


def save(folder: Path, block: Block, config: Settings, as_saved: bool = True) -> torch.Tensor:
    """Writes a checkpoint that also holds an input and its answer, and gives the answer."""
    # Large tokens reach the clamps.
    x = torch.randn(TOKENS, HIDDEN) * torch.linspace(0.2, 4, TOKENS)[:, None]
    answers = {"hidden_states": x, "moe_output": block(x), "layer": torch.tensor([block.layer])}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config) + "\n")
    save_file(block.tensors(as_saved) | answers, folder / "model.safetensors")
    return answers["moe_output"]


def verdict(block: Block, config: Settings, as_saved: bool = True) -> tuple[str, str]:
    """Whether `reference` is right, wrong or refuses, and what it said or how far off it was."""
    with tempfile.TemporaryDirectory() as scratch:
        model, out = Path(scratch, "model"), Path(scratch, "out")
        expected = save(model, block, config, as_saved)
        given = model / "model.safetensors"
        options = ["--layer", str(block.layer), "--input", str(given), "--out", str(out)]
        result = subprocess.run(
            [COMMAND, "reference", model, *options], capture_output=True, text=True, check=False
        )
        if result.returncode != 0:
            said = result.stderr.replace(scratch, "").strip()
            return "refused" if result.returncode == 2 else "wrong", said
        errors = (load_file(out)["moe_output"] - expected).norm(dim=1) / expected.norm(dim=1)
    worst = errors.nan_to_num().max().item()
    return "right" if worst <= TOLERANCE else "wrong", f"{worst:.1e}"


def keys_read(block: Block, saved: Settings) -> list[str]:
    """The config's keys that the code of the block's modules names."""
    classes = {type(module) for part in block.parts.values() for module in part.modules()}
    words = set(re.findall(r"config\.(\w+)", "".join(map(inspect.getsource, classes))))
    aliases = block.model.config.attribute_map
    return sorted((words | {aliases.get(word) for word in words}) & saved.keys())


def other_values(key: str, value: Any, layers: int) -> list[Any]:
    if "limits" in key:
        return [[1.5 + layer / layers for layer in range(layers)]]
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, str):
        return ["gelu"] if "act" in key else [text for text in OTHER_TEXTS if text != value]
    if isinstance(value, list | dict) or key == "hidden_size":
        return []
    if isinstance(value, float):
        return [0.3 * value + 0.4, None]
    return [0, 2, None] if "shared" in key or value is None else [2, None]


def variations(model_class: Any, block: Block, saved: Settings) -> Iterator[tuple[str, Block, Any]]:
    """Each config that differs in one key, and that transformers computes a block for."""
    layers = saved.get("num_hidden_layers", 1)
    for key in keys_read(block, saved):
        changed = {f"{key}={v}": saved | {key: v} for v in other_values(key, saved[key], layers)}
        if not any(re.fullmatch(like, key) for like in SIZES) or "group" in key:
            changed[f"no {key}"] = {name: saved[name] for name in saved if name != key}
        for label, config in changed.items():
            try:
                other = Block(model_class, model_class.config_class(**copy.deepcopy(config)))
                if not other(torch.randn(2, HIDDEN)).isfinite().all():
                    continue
            except Exception:
                continue
            yield label[:60], other, config


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the architectures; the default is all")
    parser.add_argument("--no-variations", action="store_true")
    parser.add_argument(
        "--write", type=Path, metavar="FOLDER", help="save the blocks there instead"
    )
    arguments = parser.parse_args()
    if int(transformers.__version__.split(".")[0]) < 5:
        sys.exit("this needs transformers 5")
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    plain: Counter[str] = Counter()
    varied: Counter[str] = Counter()
    for name in arguments.names or architectures():
        model_class, config_class = classes_of(name)
        block = Block(model_class, config_class(**small_settings(name, config_class)))
        saved = json.loads(block.model.config.to_json_string())
        if arguments.write:
            save(arguments.write / name, block, saved)
            continue
        result, detail = verdict(block, saved)
        plain[result] += 1
        print(f"{name}: {result} {detail}", flush=True)
        others = [("names in memory", verdict(block, saved, as_saved=False))]
        if result == "right" and not arguments.no_variations:
            others += [(n, verdict(b, c)) for n, b, c in variations(model_class, block, saved)]
        for label, (other, detail) in others:
            varied[other] += 1
            if other not in ("right", result):
                print(f"    {label}: {other} {detail}", flush=True)
    print(f"transformers {transformers.__version__}: {dict(plain)}; variations: {dict(varied)}")
    enough = plain["right"] >= LEAST_SHARE * plain.total()
    return 0 if enough and plain["wrong"] + varied["wrong"] == 0 else 1


if __name__ == "__main__":
    sys.exit(main())

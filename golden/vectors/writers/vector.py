"""The module that each library quantizes, and how its vector is saved."""

import json
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

VECTORS = Path(__file__).parents[1]
ROWS, COLS = 32, 64
# Real blocks are 128 by 128. These keep the files small, and show a swap of the two sizes.
BLOCK = [16, 32]

Tensors = Mapping[str, torch.Tensor]
Config = dict[str, Any]

MODULE = "model.layers.0.mlp.up_proj"


def save(
    folder: str,
    config: Config,
    tensors: Tensors,
    expected: torch.Tensor,
    library: str,
    note: str = "",
) -> None:
    path = VECTORS / folder
    path.mkdir(parents=True, exist_ok=True)
    versions = {name: version(name) for name in (library, "torch")}
    described = {"versions": versions, "note": note, "quantization_config": config}
    (path / "config.json").write_text(json.dumps(described, indent=2) + "\n")
    named = {f"linear.{suffix}": tensor for suffix, tensor in tensors.items()}
    named["expected"] = expected
    save_file(
        {name: t.detach().clone().contiguous() for name, t in named.items()},
        path / "model.safetensors",
    )


def random_linear(dtype: torch.dtype) -> torch.nn.Linear:
    torch.manual_seed(0)
    linear = torch.nn.Linear(COLS, ROWS, bias=False, dtype=dtype)
    # Rows of different sizes, so that no two scales agree.
    linear.weight.data = (torch.randn(ROWS, COLS) * (torch.rand(ROWS, 1) + 0.1)).to(dtype)
    return linear


def tiny_model(dtype: torch.dtype = torch.bfloat16) -> Any:
    """A Llama whose MODULE is random_linear()."""
    import transformers

    sizes = transformers.LlamaConfig(
        hidden_size=COLS,
        intermediate_size=ROWS,
        num_hidden_layers=1,
        num_attention_heads=2,
        vocab_size=32,
    )
    model = transformers.AutoModelForCausalLM.from_config(sizes, dtype=dtype)
    model.get_submodule(MODULE).weight = random_linear(dtype).weight
    return model


def calibration_tokens() -> torch.Tensor:
    return torch.arange(32).reshape(1, 32)


def exported(folder: Path) -> tuple[Config, Tensors]:
    """The quantization config of a saved tiny_model(), and the tensors of its MODULE."""
    config = json.loads((folder / "config.json").read_text())["quantization_config"]
    stored = load_file(folder / "model.safetensors")
    return config, {k[len(MODULE) + 1 :]: v for k, v in stored.items() if k.startswith(MODULE)}

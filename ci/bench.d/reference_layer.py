"""What the reference's benchmarks share: an int4 MoE layer of random bytes, and its reference in
PyTorch."""

import json
import math
import os
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file

BUILD = Path(os.environ.get("QUANTCHECK_BUILD", Path(__file__).resolve().parents[2] / "build"))
GROUP, TOP_K = 128, 8
EXPERTS = "model.layers.0.mlp.experts"


@dataclass(frozen=True)
class Sizes:
    experts: int
    hidden: int
    intermediate: int

    def modules(self) -> Iterator[tuple[str, int, int]]:
        """Name, outputs and inputs."""
        for expert in range(self.experts):
            yield f"{EXPERTS}.{expert}.gate_proj", self.intermediate, self.hidden
            yield f"{EXPERTS}.{expert}.up_proj", self.intermediate, self.hidden
            yield f"{EXPERTS}.{expert}.down_proj", self.hidden, self.intermediate


def config_of(sizes: Sizes) -> dict[str, object]:
    weights = {"num_bits": 4, "type": "int", "symmetric": True, "group_size": GROUP}
    return {
        "model_type": "qwen3_moe",
        "dtype": "bfloat16",
        "hidden_size": sizes.hidden,
        "moe_intermediate_size": sizes.intermediate,
        "num_experts": sizes.experts,
        "num_experts_per_tok": TOP_K,
        "num_hidden_layers": 1,
        "quantization_config": {
            "quant_method": "compressed-tensors",
            "format": "pack-quantized",
            "config_groups": {"group_0": {"targets": ["Linear"], "weights": weights}},
        },
    }


def write_layer(folder: Path, sizes: Sizes) -> None:
    """Each tensor is a different window on a pool of random data, so writing is all it costs."""
    torch.manual_seed(0)
    weights, modules = sizes.hidden * sizes.intermediate, 3 * sizes.experts
    codes = torch.randint(0, 256, (weights // 2 + modules,), dtype=torch.uint8).numpy()
    scales = (torch.rand(weights // GROUP + modules) + 0.5) / (4.6 * math.sqrt(sizes.hidden))
    scale_bits = scales.bfloat16().view(torch.int16).numpy()

    header, parts, end = {}, [], 0
    for start, (name, outputs, inputs) in enumerate(sizes.modules()):
        for suffix, dtype, shape, data in [
            ("shape", "I64", [2], torch.tensor([outputs, inputs]).numpy()),
            ("packed", "I32", [outputs, inputs // 8], codes[start:][: weights // 2]),
            ("scale", "BF16", [outputs, inputs // GROUP], scale_bits[start:][: weights // GROUP]),
        ]:
            begin, end = end, end + data.nbytes
            entry = {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}
            header[f"{name}.weight_{suffix}"] = entry
            parts.append(data.data)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    folder.mkdir(exist_ok=True)
    with (folder / "model.safetensors").open("wb") as file:
        file.writelines([struct.pack("<Q", len(text)), text, *parts])
    (folder / "config.json").write_text(json.dumps(config_of(sizes)))


def routed_experts(
    x: torch.Tensor,
    ids: torch.Tensor,
    weights: torch.Tensor,
    project: Callable[[torch.Tensor, int, str], torch.Tensor],
) -> torch.Tensor:
    """In float32. `project` takes rows, an expert and the name of a projection."""
    output = torch.zeros(x.shape)
    for expert in ids.unique().tolist():
        tokens, choices = torch.where(ids == expert)
        rows = x[tokens].float()
        gate = torch.nn.functional.silu(project(rows, expert, "gate_proj"))
        down = project(gate * project(rows, expert, "up_proj"), expert, "down_proj")
        output.index_add_(0, tokens, down * weights[tokens, choices, None])
    return output


class TorchLayer:
    """The reference of upstream tests: in float32, dequantize each expert in use, and multiply."""

    def __init__(self, folder: Path) -> None:
        self.tensors = load_file(folder / "model.safetensors")

    def project(self, x: torch.Tensor, expert: int, name: str) -> torch.Tensor:
        packed = self.tensors[f"{EXPERTS}.{expert}.{name}.weight_packed"]
        scales = self.tensors[f"{EXPERTS}.{expert}.{name}.weight_scale"].float()
        codes = (packed.unsqueeze(-1) >> torch.arange(0, 32, 4, dtype=torch.int32)) & 15
        weights = (codes.view(*scales.shape, GROUP).float() - 8) * scales.unsqueeze(-1)
        return x @ weights.flatten(1).T

    def forward(self, x: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        return routed_experts(x, ids, weights, self.project)

#!/usr/bin/env python3
"""Times `audit --headers-only` on a stand-in for a large Quark MXFP4 model, and ten times as much.

The stand-in has 120 sparse shards, 288 experts a layer, and an exclude entry for every projection
of every expert in three layers. Exits 1 if a target is missed.
"""

import argparse
import json
import math
import multiprocessing
import os
import re
import statistics
import struct
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from clean_run import measure

SHARDS, LAYERS, EXPERTS, HIDDEN, WIDTH = 120, 46, 288, 4096, 2048
DENSE_LAYERS, FLOAT_LAYERS = 3, (3, 5, 6)
MOST_SECONDS, MOST_MEGABYTES, MOST_GROWTH = 2, 500, 15
MXFP4 = {"dtype": "fp4", "qscheme": "per_group", "group_size": 32, "scale_format": "e8m0"}


def linears(scale: int) -> Iterator[tuple[str, int, int, bool]]:
    """Name, outputs, inputs, and whether it is excluded."""
    yield "lm_head", 151552, HIDDEN, True
    yield "model.language_model.embed_tokens", 151552, HIDDEN, True
    for block in range(24 * scale):
        yield f"model.visual.blocks.{block}.attn.qkv", 3072, 1024, True
    for number in range(LAYERS * scale):
        layer = f"model.language_model.layers.{number}"
        for name in "qkvo":
            yield f"{layer}.self_attn.{name}_proj", HIDDEN, HIDDEN, True
        blocks = [f"{layer}.mlp"]
        if number % LAYERS >= DENSE_LAYERS:
            yield f"{layer}.mlp.gate", EXPERTS, HIDDEN, True
            blocks = [f"{layer}.mlp.experts.{expert}" for expert in range(EXPERTS)]
        excluded = number % LAYERS in FLOAT_LAYERS
        for owner in blocks:
            yield f"{owner}.gate_proj", WIDTH, HIDDEN, excluded
            yield f"{owner}.up_proj", WIDTH, HIDDEN, excluded
            yield f"{owner}.down_proj", HIDDEN, WIDTH, excluded


def write_shard(path: Path, tensors: list[tuple[str, str, list[int]]]) -> None:
    header, end = {}, 0
    for name, dtype, shape in tensors:
        begin, end = end, end + math.prod(shape) * (2 if dtype == "BF16" else 1)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text)
    os.truncate(path, 8 + len(text) + end)


def write_stand_in(folder: Path, scale: int) -> None:
    tensors, exclude = [], []
    for name, outputs, inputs, excluded in linears(scale):
        if excluded:
            exclude.append(name)
            tensors.append((f"{name}.weight", "BF16", [outputs, inputs]))
        else:
            tensors.append((f"{name}.weight", "U8", [outputs, inputs // 2]))
            tensors.append((f"{name}.weight_scale", "U8", [outputs, inputs // 32]))
    weight_map = {}
    for shard in range(SHARDS):
        held = tensors[shard * len(tensors) // SHARDS : (shard + 1) * len(tensors) // SHARDS]
        file = f"model-{shard + 1:05}-of-{SHARDS:05}.safetensors"
        write_shard(folder / file, held)
        weight_map.update({name: file for name, _, _ in held})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    as_regex = ["re:.*" + re.escape(name.removeprefix("model.")) + "$" for name in exclude]
    for spelling, entries in {"names": exclude, "regexes": as_regex}.items():
        settings = {"global_quant_config": {"weight": MXFP4}, "exclude": entries}
        config = {
            "model_type": "glm4v_moe",
            "num_attention_heads": 32,
            "num_hidden_layers": LAYERS * scale,
            "n_routed_experts": EXPERTS,
            "mlp_only_layers": [n for n in range(LAYERS * scale) if n % LAYERS < DENSE_LAYERS],
            "quantization_config": {"quant_method": "quark", **settings},
        }
        (folder / spelling).write_text(json.dumps(config))
    print(f"x{scale}: {len(tensors):,} tensors, {len(exclude):,} entries", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    built = Path(__file__).resolve().parents[2] / "build" / "bin" / "quantcheck"
    parser.add_argument("--command", type=Path, default=built)
    parser.add_argument("--runs", type=int, default=3, help="of which the median is shown")
    options = parser.parse_args()

    held = True
    base: dict[str, float] = {}
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            # In another process, since a child's peak memory starts from its parent's.
            writer = multiprocessing.Process(target=write_stand_in, args=(folder, scale))
            writer.start()
            writer.join()
            for spelling in ("names", "regexes"):
                (folder / spelling).replace(folder / "config.json")
                runs = [
                    measure(options.command, "audit", folder, "--headers-only", "--tp", "8")
                    for _ in range(options.runs)
                ]
                clock, processor, megabytes = map(statistics.median, zip(*runs, strict=True))
                growth = processor / base.setdefault(spelling, processor)
                print(
                    f"  {spelling:8} {clock:.2f} s, {processor:.2f} s of processor time "
                    f"(x{growth:.1f}), {megabytes:.0f} MB"
                )
                small = clock < MOST_SECONDS and megabytes < MOST_MEGABYTES
                held &= small if scale == 1 else growth < MOST_GROWTH
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())

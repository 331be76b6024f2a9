#!/usr/bin/env python3
"""Times `quantcheck audit` on whole checkpoints, beside a plain read of the same files.

Each format is written at about 250 MB and at ten times that, and removed afterwards. Both sides
read from the page cache, where reading is fastest: the plain read on one core, the audit on two.
Exits 1 if the audit has under half the speed of the read, or if its processor time or its memory
grows faster than it should.
"""

import argparse
import json
import math
import os
import random
import struct
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from clean_run import measure

HIDDEN, WIDTH, EXPERTS, GROUP = 2048, 1024, 8, 128
SMALL_BYTES = 250e6
LEAST_SPEED, MOST_MEGABYTES, MOST_MORE_MEGABYTES = 0.5, 1000, 16
MOST_GROWTH = 10
SIZES = {"BF16": 2, "F16": 2, "F32": 4, "I32": 4, "U8": 1, "F8_E4M3": 1}

# Any bytes are valid codes. Those from 0x20 to 0x3B are small, positive floats in every type.
CODES = random.Random(1).randbytes(1 << 16)
FLOATS = bytes(0x20 + byte % 28 for byte in CODES)


@dataclass(frozen=True)
class Tensor:
    dtype: str
    shape: list[int]
    pattern: bytes = FLOATS

    def size(self) -> int:
        return SIZES[self.dtype] * math.prod(self.shape)


Layout = Callable[[int, int], dict[str, Tensor]]


def repeated(pattern: bytes, size: int) -> bytes:
    return (pattern * math.ceil(size / len(pattern)))[:size]


def bfloat16(rows: int, cols: int) -> dict[str, Tensor]:
    return {"weight": Tensor("BF16", [rows, cols])}


def fp8(rows: int, cols: int) -> dict[str, Tensor]:
    return {
        "weight": Tensor("F8_E4M3", [rows, cols]),
        "weight_scale_inv": Tensor("F32", [rows // GROUP, cols // GROUP]),
    }


def nvfp4(rows: int, cols: int) -> dict[str, Tensor]:
    return {
        "weight": Tensor("U8", [rows, cols // 2], CODES),
        "weight_scale": Tensor("F8_E4M3", [rows, cols // 16]),
        "weight_scale_2": Tensor("F32", []),
        "input_scale": Tensor("F32", []),
    }


def gptq(rows: int, cols: int) -> dict[str, Tensor]:
    groups = struct.pack(f"<{cols}i", *(col // GROUP for col in range(cols)))
    return {
        "qweight": Tensor("I32", [cols // 8, rows], CODES),
        "scales": Tensor("F16", [cols // GROUP, rows]),
        "qzeros": Tensor("I32", [cols // GROUP, rows // 8], b"\x77"),
        "g_idx": Tensor("I32", [cols], groups),
    }


def layer_of(number: int, layout: Layout) -> Iterator[tuple[str, Tensor]]:
    layer = f"model.layers.{number}"
    yield f"{layer}.mlp.gate.weight", Tensor("BF16", [EXPERTS, HIDDEN])
    modules = {f"{layer}.self_attn.{name}_proj": (HIDDEN, HIDDEN) for name in "qkvo"}
    for expert in range(EXPERTS):
        owner = f"{layer}.mlp.experts.{expert}"
        modules[f"{owner}.gate_proj"] = modules[f"{owner}.up_proj"] = WIDTH, HIDDEN
        modules[f"{owner}.down_proj"] = HIDDEN, WIDTH
    for module, size in modules.items():
        yield from ((f"{module}.{suffix}", tensor) for suffix, tensor in layout(*size).items())


def write_safetensors(
    layout: Layout, settings: dict[str, object] | None, folder: Path, scale: int
) -> Path:
    """A shard for each layer."""
    layer_bytes = sum(tensor.size() for _, tensor in layer_of(0, layout))
    layers = scale * round(SMALL_BYTES / layer_bytes)
    weight_map = {}
    for number in range(layers):
        tensors = dict(layer_of(number, layout))
        if number == 0:
            tensors["model.embed_tokens.weight"] = Tensor("BF16", [64, HIDDEN])
        header, end = {}, 0
        for name, tensor in tensors.items():
            begin, end = end, end + tensor.size()
            header[name] = {
                "dtype": tensor.dtype,
                "shape": tensor.shape,
                "data_offsets": [begin, end],
            }
            weight_map[name] = f"model-{number}.safetensors"
        text = json.dumps(header).encode()
        with (folder / f"model-{number}.safetensors").open("wb") as file:
            file.write(struct.pack("<Q", len(text)) + text)
            file.writelines(repeated(tensor.pattern, tensor.size()) for tensor in tensors.values())
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    config = {
        "model_type": "qwen3_moe",
        "num_hidden_layers": layers,
        "num_experts": EXPERTS,
        "tie_word_embeddings": True,
        "quantization_config": settings,
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def write_gguf(number: int, values: int, block_bytes: int, folder: Path, scale: int) -> Path:
    """One file of dense layers, in the block type that ggml has under that number."""

    def text(value: str) -> bytes:
        return struct.pack("<Q", len(value)) + value.encode()

    roles = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
    size = HIDDEN * HIDDEN // values * block_bytes
    layers = scale * round(SMALL_BYTES / size / len(roles))
    names = ["token_embd", *(f"blk.{layer}.{role}" for layer in range(layers) for role in roles)]
    header = b"GGUF" + struct.pack("<IQQ", 3, len(names), 2)
    header += text("general.architecture") + struct.pack("<I", 8) + text("llama")
    header += text("llama.block_count") + struct.pack("<II", 4, layers)
    for place, name in enumerate(names):
        header += text(f"{name}.weight")
        header += struct.pack("<I2QIQ", 2, HIDDEN, HIDDEN, number, place * size)
    with (folder / "model.gguf").open("wb") as file:
        file.write(header + bytes(-len(header) % 32))
        file.writelines([repeated(FLOATS, size)] * len(names))
    return folder / "model.gguf"


FORMATS: dict[str, Callable[[Path, int], Path]] = {
    "bfloat16": partial(write_safetensors, bfloat16, None),
    "fp8": partial(
        write_safetensors, fp8, {"quant_method": "fp8", "weight_block_size": [GROUP, GROUP]}
    ),
    "nvfp4": partial(write_safetensors, nvfp4, {"quant_method": "modelopt", "quant_algo": "NVFP4"}),
    "gptq": partial(
        write_safetensors, gptq, {"quant_method": "gptq", "bits": 4, "group_size": GROUP}
    ),
    "gguf-q4_0": partial(write_gguf, 2, 32, 18),
    "gguf-q4_k": partial(write_gguf, 12, 256, 144),
}


def seconds_to_read(folder: Path) -> float:
    buffer = bytearray(1 << 18)
    start = time.perf_counter()
    for path in folder.iterdir():
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
    return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    built = Path(__file__).resolve().parents[2] / "build" / "bin" / "quantcheck"
    parser.add_argument("--command", type=Path, default=built)
    parser.add_argument("--runs", type=int, default=5, help="of which the fastest is shown")
    parser.add_argument("--format", action="append", choices=list(FORMATS))
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])

    held = True
    for name in options.format or FORMATS:
        results = []
        for scale in (1, 10):
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                path = FORMATS[name](folder, scale)
                os.sync()
                gigabytes = sum(file.stat().st_size for file in folder.iterdir()) / 1e9
                runs = [
                    (seconds_to_read(folder), *measure(options.command, "audit", path))
                    for _ in range(options.runs)
                ]
            reads, audits, costs, peaks = zip(*runs, strict=True)
            read, audit, peak = min(reads), min(audits), max(peaks)
            print(
                f"{name:10} {gigabytes:.2f} GB: audit {audit:.3f} s, read {read:.3f} s, "
                f"{read / audit:.2f} of its speed; {min(costs):.3f} s of processor time, "
                f"{peak:.0f} MB",
                flush=True,
            )
            held &= read / audit >= LEAST_SPEED and peak < MOST_MEGABYTES
            results.append((min(costs), peak))
        (small_time, small_peak), (large_time, large_peak) = results
        print(f"{name:10} processor time grows {large_time / small_time:.1f}-fold")
        held &= large_time <= MOST_GROWTH * small_time
        held &= large_peak <= small_peak + MOST_MORE_MEGABYTES
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Times `quantcheck compare` on two cores, in several layouts and at ten times the size.

Each stand-in is feed-forward blocks of a real model's width. The same 4-bit codes are written in
each layout, and the original is those weights with their rounding error put back. The files are in
the page cache. Exits 1 if a target is missed.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import struct
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from clean_run import measure

HIDDEN, WIDTH, LAYERS, GROUP, SCALE = 4096, 6144, 2, 128, 2.0**-8
SHAPES = {"gate": (WIDTH, HIDDEN), "up": (WIDTH, HIDDEN), "down": (HIDDEN, WIDTH)}
LEAST_WEIGHTS_A_SECOND, MOST_MEGABYTES, MOST_GROWTH = 200e6, 1000, 11
CORES = 2
GROUPS = {"bits": 4, "group_size": GROUP}
WEIGHTS = {"num_bits": 4, "strategy": "group", "group_size": GROUP}
CONFIGS: dict[str, dict[str, Any]] = {
    "compressed-tensors": {"config_groups": {"all": {"targets": ["Linear"], "weights": WEIGHTS}}},
    "gptq": {"format": "gptq_v2", **GROUPS},
    "awq": GROUPS,
}
# The quantized model, the original, and whether they are also made at ten times the size.
CASES = [
    ("compressed-tensors", "float", True),
    ("gptq", "float", False),
    ("awq", "float", False),
    ("awq", "unsmoothed", False),
    ("q4_k.gguf", "float", True),
]
Array = Any


def arrays_of(kind: str, projection: str) -> dict[str, Array]:
    """A projection's tensors, by their suffixes."""
    rows, cols = SHAPES[projection]
    random = np.random.default_rng(list(SHAPES).index(projection))
    exact = np.clip(2.7 * random.standard_normal((rows, cols), np.float32), -7.4, 7.4)
    codes = (np.round(exact) + 8).astype(np.uint8)
    scales = np.full((rows, cols // GROUP), SCALE, np.float16)
    zeros = np.full((cols // GROUP, rows // 8), 0x88888888, np.uint32).view(np.int32)

    def words(values: Array) -> Array:
        return np.ascontiguousarray(values[:, ::2] | values[:, 1::2] << 4).view(np.int32)

    if kind == "compressed-tensors":
        shape = np.array([rows, cols])
        return {"weight_packed": words(codes), "weight_scale": scales, "weight_shape": shape}
    if kind == "gptq":
        return {"qweight": words(codes).T, "scales": scales.T, "qzeros": zeros}
    if kind == "awq":
        reordered = codes.T.reshape(-1, 8)[:, [0, 2, 4, 6, 1, 3, 5, 7]].reshape(cols, rows)
        return {"qweight": words(reordered), "scales": scales.T, "qzeros": zeros}
    if kind == "q4_k.gguf":
        # Each group's scale is 1, and its minimum 8.
        head = struct.pack("<2e12B", SCALE, SCALE, *[1] * 4, *[8] * 4, *[0x81] * 4)
        halves = codes.reshape(-1, 4, 2, 32)
        nibbles = (halves[:, :, 0] | halves[:, :, 1] << 4).reshape(-1, 128)
        heads = np.tile(np.frombuffer(head, np.uint8), (len(nibbles), 1))
        return {"weight": np.hstack([heads, nibbles])}
    if kind == "unsmoothed" and projection != "gate":
        factors = np.random.default_rng(9).lognormal(0, 0.5, WIDTH).astype(np.float32)
        exact = exact * factors[:, None] if projection == "up" else exact / factors
    return {"weight": (exact * SCALE).astype(np.float16)}


def gguf_header(layers: int) -> bytes:
    def text(value: str) -> bytes:
        return struct.pack("<Q", len(value)) + value.encode()

    header = b"GGUF" + struct.pack("<IQQ", 3, layers * len(SHAPES), 1)
    header += text("general.architecture") + struct.pack("<I", 8) + text("qwen3")
    names = [(layer, name) for layer in range(layers) for name in SHAPES]
    for index, (layer, name) in enumerate(names):
        offset = index * HIDDEN * WIDTH // 256 * 144
        header += text(f"blk.{layer}.ffn_{name}.weight")
        header += struct.pack("<IQQIQ", 2, *SHAPES[name][::-1], 12, offset)
    return header + bytes(-len(header) % 32)


def write_model(path: Path, layers: int) -> None:
    kind = path.name
    block = {
        f"{projection}_proj.{suffix}": array
        for projection in SHAPES
        for suffix, array in arrays_of(kind, projection).items()
    }
    if path.suffix == ".gguf":
        header = gguf_header(layers)
    else:
        entries, end = {}, 0
        for layer in range(layers):
            for name, array in block.items():
                entries[f"model.layers.{layer}.mlp.{name}"] = {
                    "dtype": f"{array.dtype.kind.upper()}{8 * array.itemsize}",
                    "shape": array.shape,
                    "data_offsets": [end, end := end + array.nbytes],
                }
        text = json.dumps(entries).encode()
        header = struct.pack("<Q", len(text)) + text
        settings = {"quant_method": kind, **CONFIGS[kind]} if kind in CONFIGS else None
        path.mkdir()
        (path / "config.json").write_text(json.dumps({"quantization_config": settings}))
        path /= "model.safetensors"
    data = b"".join(array.tobytes() for array in block.values())
    with path.open("wb") as file:
        file.writelines([header, *[data] * layers])
        # Or the system would still be writing it out while the command is timed.
        file.flush()
        os.fsync(file.fileno())


def apart(work: Callable[..., None], *arguments: object) -> None:
    """In another process, since a child's peak memory starts from its parent's."""
    process = multiprocessing.Process(target=work, args=arguments)
    process.start()
    process.join()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    built = Path(__file__).resolve().parents[2] / "build" / "bin" / "quantcheck"
    parser.add_argument("--command", type=Path, default=built)
    parser.add_argument("--runs", type=int, default=3, help="of which the median is shown")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])

    held = True
    base: dict[tuple[str, str], float] = {}
    for scale in (1, 10):
        weights = scale * LAYERS * len(SHAPES) * HIDDEN * WIDTH
        print(f"x{scale}: {weights / 1e6:,.0f} million weights", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            for ours, theirs, _ in (case for case in CASES if scale == 1 or case[2]):
                paths = [Path(scratch, ours), Path(scratch, theirs)]
                for path in paths:
                    if not path.exists():
                        apart(write_model, path, scale * LAYERS)
                runs = [measure(options.command, "compare", *paths) for _ in range(options.runs)]
                clock, processor, megabytes = map(statistics.median, zip(*runs, strict=True))
                growth = processor / base.setdefault((ours, theirs), processor)
                print(
                    f"  {ours:18} against {theirs:10} {weights / clock / 1e6:4.0f} million a "
                    f"second, {weights / processor / 1e6:4.0f} a second of processor time "
                    f"(x{growth:.1f}), {megabytes:.0f} MB",
                    flush=True,
                )
                held &= weights / clock >= LEAST_WEIGHTS_A_SECOND
                held &= megabytes < MOST_MEGABYTES and growth <= MOST_GROWTH
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())

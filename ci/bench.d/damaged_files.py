#!/usr/bin/env python3
"""Times `quantcheck audit` on the files that take longest to refuse. Exits 1 past 5 seconds.

Each is just within the limits, has its keys out of order, and is damaged at its end.
"""

import random
import resource
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMAND = Path(__file__).resolve().parents[2] / "build" / "bin" / "quantcheck"
MOST_SECONDS, ADDRESS_SPACE = 5, 10**9


def shuffled(count: int) -> list[int]:
    return random.Random(1).sample(range(count), count)


def name_of(expert: int) -> str:
    return f"model.layers.0.mlp.experts.{expert:07}.down_proj.weight_scale_inv"


def overlapping_header(count: int = 310_000) -> bytes:
    places = [*((name_of(n), n) for n in shuffled(count)), ("zzz", count - 1)]
    members = (
        f'"{name}":{{"dtype":"F32","shape":[2],"data_offsets":[{8 * n},{8 * n + 8}]}}'
        for name, n in places
    )
    text = ("{" + ",".join(members) + "}").encode()
    return struct.pack("<Q", len(text)) + text + bytes(8 * count)


def cut_config(count: int = 990_000) -> bytes:
    members = ",".join(f'"\u4e2d\u4e2d\u4e2d\u4e2d\u4e2d\u4e2d{n:07}":1' for n in shuffled(count))
    return ('{"a":{' + members + '},"b":').encode()


def escaping_index(count: int = 999_000) -> bytes:
    members = ", ".join(
        f'"language_model.{name_of(n)}":"model.safetensors"' for n in shuffled(count)
    )
    return ('{"weight_map":{' + members + ',"zzz":"../other.safetensors"}}').encode()


FILES = [
    ("model.safetensors", overlapping_header, "overlap"),
    ("config.json", cut_config, "not valid JSON"),
    ("model.safetensors.index.json", escaping_index, "outside the checkpoint's folder"),
]


def seconds_to_refuse(folder: Path, cause: str) -> float:
    start = time.perf_counter()
    result = subprocess.run(
        [COMMAND, "audit", folder],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE)),
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode != 2 or cause not in result.stderr:
        sys.exit(f"it was not refused with '{cause}':\n{result.stderr}")
    return time.perf_counter() - start


def main() -> int:
    held = True
    for name, content, cause in FILES:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "config.json").write_text("{}")
            size = (folder / name).write_bytes(content())
            slowest = max(seconds_to_refuse(folder, cause) for _ in range(3))
        print(f"{name}, {size / 1e6:.1f} MB: {slowest:.1f} s, the slowest of three")
        held &= slowest < MOST_SECONDS
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())

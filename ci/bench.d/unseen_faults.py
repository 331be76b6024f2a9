#!/usr/bin/env python3
"""Measures the causes that are named for 30 faults in the manual's two C examples.

The faults and their kinds were written after the diagnosis was frozen, and it must not be
tuned to them. Each is run through its whole suite. It counts as wrong if any property names a cause
of another kind, and else as right if one names a cause. Exits 1 unless at most one is wrong and 70%
are right.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
COMMAND = Path(os.environ.get("QUANTCHECK_BUILD", SOURCE / "build")) / "bin/quantcheck"
LEAST_RIGHT, MOST_WRONG = 0.70, 1

PACKING, ZERO, ROUTING = "packed-layout", "zero-point", "routing"
PLACE, ENCODING = "scale-layout-and-strides", "scale-encoding"
EPILOGUE, OVERFLOW = "activation-and-epilogue", "overflow-and-nan"
BOUNDS = "uninitialised-and-bounds"

CODE, BIAS = "codes[row * k + col]", "from_bf16(((const uint16_t*)bias->data)[row])"
SILU, SHIFT = "g / (1 + expf(-g))", "(4 * (k % 8))"
# By suite: the kind of each fault, a piece of the example, and what takes its place.
FAULTS = {
    "linear": [
        (PACKING, CODE, "codes[row * k + (col ^ 1)]"),
        (PACKING, CODE, "codes[col * n + row]"),
        (PACKING, CODE, "codes[(row ^ 1) % n * k + col]"),
        (PACKING, CODE, "((int8_t)(codes[row * k + col] << 4) >> 4)"),
        (ZERO, "- zero_points[group]", "- zero_points[group] - 1"),
        (ZERO, "zero_points[group]", "zero_points[row]"),
        (ZERO, "zero_points[group]", "zero_points[first / group_size * n + row]"),
        (ZERO, "zero_points[group]", "(zero_points[group] ^ 8)"),
        (PLACE, "scales[group]", "scales[first / group_size]"),
        (PLACE, "scales[group]", "scales[group & ~(int64_t)1]"),
        (PLACE, "(row * k + first) / group_size", "row * (k / group_size) + first / 128"),
        (ENCODING, "from_bf16(scales[group])", "from_bf16(scales[group] & 0xFFF0)"),
        (BOUNDS, "col < first + group_size", "col < first + group_size - 1"),
        (BOUNDS, "sum += part *", "sum = part *"),
        (EPILOGUE, BIAS, "from_bf16(((const uint16_t*)bias->data)[token % n])"),
        (OVERFLOW, "(float)level;", "(float)level;\npart = from_bf16(to_bf16(part));"),
    ],
    "moe": [
        (PACKING, SHIFT, "(28 - 4 * (k % 8))"),
        (PACKING, SHIFT, "(4 * (k % 8 / 2) + 16 * (k % 2))"),
        (ZERO, "(code - 8)", "(code - 7)"),
        (PLACE, "w.scales->data + row *", "w.scales->data + output *"),
        (PLACE, '"up_proj.weight_scale"', '"gate_proj.weight_scale"'),
        (ENCODING, "(float)(code - 8)", "(float)(code - 8) * (7.0f / 8)"),
        (EPILOGUE, SILU, "1 / (1 + expf(-g))"),
        (EPILOGUE, SILU, "g * fminf(fmaxf(g + 3, 0), 6) / 6"),
        (ROUTING, "weights[slot]", "weights[slot % top_k]"),
        (ROUTING, "weights[slot]", "sqrtf(weights[slot])"),
        (ROUTING, "dot(down, experts[slot]", "dot(down, experts[token * top_k]"),
        (ROUTING, "slot < (token + 1) * top_k", "slot < token * top_k + (top_k > 2 ? 2 : top_k)"),
        (BOUNDS, "      y[i] = 0;\n", ""),
        (BOUNDS, "unit < units;", "unit < units / 64 * 64 + (units < 64 ? units : 0);"),
    ],
}


def causes_of(suite: str, right: str, wrong: str, folder: Path) -> set[tuple[str, str]]:
    """The kind and the words of each."""
    source = (SOURCE / f"docs/examples/w4a16_{suite}.c").read_text()
    if source.count(right) != 1:
        sys.exit(f"w4a16_{suite}.c no longer has {right!r} once")
    (folder / "kernel.c").write_text(source.replace(right, wrong))
    flags = ["-O2", "-shared", "-fPIC", f"-I{SOURCE}/kernels-under-test/api"]
    subprocess.run(["cc", *flags, "kernel.c", "-lm", "-o", "kernel.so"], cwd=folder, check=True)
    options = ["--impl", "./kernel.so", "--suite", suite, "--seed", "1", "--no-trigger", "--json"]
    result = subprocess.run(
        [COMMAND, "run", *options], cwd=folder, capture_output=True, check=False
    )
    if result.returncode != 1:
        sys.exit(f"{wrong!r} did not fail, but exited with {result.returncode}")
    return {
        (failure["cause"]["kind"], failure["cause"]["words"])
        for checked in json.loads(result.stdout)["properties"]
        for failure in checked["failures"]
        if "cause" in failure
    }


def main() -> int:
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for suite, faults in FAULTS.items():
            for kind, right, wrong in faults:
                causes = causes_of(suite, right, wrong, Path(folder))
                kinds = {named for named, _ in causes}
                verdict = "wrong" if kinds - {kind} else "right" if kinds else "unknown"
                counts[verdict] += 1
                print(f"{verdict:8}{suite}: {wrong!r} for {right!r} ({kind})")
                for named, words in sorted(causes):
                    print(f"{'':10}{words} ({named})", flush=True)
    print(", ".join(f"{counts[verdict]} {verdict}" for verdict in ("right", "wrong", "unknown")))
    return int(counts["right"] < LEAST_RIGHT * counts.total() or counts["wrong"] > MOST_WRONG)


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Times what quantcheck adds to a small case of a Python implementation. Exits 1 above 5 ms.

That is everything but the operation itself: generating the case, the reference, the guard bands,
the messages and the judge. Two runs of different lengths take the worker's start out of it.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMAND = Path(__file__).resolve().parents[2] / "build/bin/quantcheck"
FEW, MANY, RUNS, MOST_MILLISECONDS = 50, 1050, 3, 5

IMPLEMENTATION = """
import pathlib, time
import quantcheck, torch

implementation = quantcheck.Implementation()
own_seconds = pathlib.Path("own_seconds").open("w", buffering=1)

@implementation.operation("moe.activation")
def activation(call):
    start = time.perf_counter()
    gate, up = call["input"].float().chunk(2, dim=1)
    result = (torch.nn.functional.silu(gate) * up).to(call["input"].dtype)
    print(time.perf_counter() - start, file=own_seconds)
    return result
"""


def seconds_outside_the_operation(folder: Path, cases: int) -> float:
    options = ["--impl", "timed.py", "--suite", "moe.activation", "--seed", "1", "--json"]
    start = time.perf_counter()
    report = subprocess.check_output(
        [str(COMMAND), "run", "--jobs", "1", *options, "--cases", str(cases)],
        cwd=folder,
        env={**os.environ, "QUANTCHECK_PYTHON": sys.executable},
    )
    elapsed = time.perf_counter() - start
    assert json.loads(report)["passed"] == cases
    return elapsed - sum(map(float, (folder / "own_seconds").read_text().split()))


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "timed.py").write_text(IMPLEMENTATION)
        few, many = (
            statistics.median(seconds_outside_the_operation(folder, cases) for _ in range(RUNS))
            for cases in (FEW, MANY)
        )
    milliseconds = 1000 * (many - few) / (MANY - FEW)
    print(f"{milliseconds:.2f} ms a case; {few:.2f} s for {FEW} cases, {many:.2f} s for {MANY}")
    return int(milliseconds > MOST_MILLISECONDS)


if __name__ == "__main__":
    sys.exit(main())

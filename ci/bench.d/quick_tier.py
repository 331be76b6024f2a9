#!/usr/bin/env python3
"""Times the whole quick tier of the built-in with no --jobs, on one core and then on two."""

import os
import subprocess
import sys
import time
from pathlib import Path

COMMAND = Path(__file__).resolve().parents[2] / "build/bin/quantcheck"
MOST_SECONDS = 60
LEAST_SPEEDUP = 1.7


def measure(cores: list[int]) -> tuple[float, bytes]:
    """Seconds on the clock, and what the run printed."""
    os.sched_setaffinity(0, cores)
    before, start = os.times(), time.perf_counter()
    result = subprocess.run([COMMAND, "run", "--seed", "1"], stdout=subprocess.PIPE, check=True)
    seconds, after = time.perf_counter() - start, os.times()
    busy = sum(after[2:4]) - sum(before[2:4])
    print(f"{len(cores)} of the cores: {seconds:.1f} s, and {busy:.1f} s of processor time")
    return seconds, result.stdout


def main() -> int:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        sys.exit("this needs two cores")
    (on_one, first), (on_two, second) = measure(cores[:1]), measure(cores[:2])
    if first != second:
        sys.exit("the two runs printed different results")
    print(
        f"Two cores are {on_one / on_two:.2f} times as fast as one. "
        f"The targets are {LEAST_SPEEDUP}, and under {MOST_SECONDS} s on two."
    )
    return 0 if on_two < MOST_SECONDS and on_one >= LEAST_SPEEDUP * on_two else 1


if __name__ == "__main__":
    sys.exit(main())

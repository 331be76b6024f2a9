#!/usr/bin/env python3
"""Times a quarter of the quick tier on `host`, and as each architecture's machine code.
Exits 1 if one costs over three times as much processor time. It needs the build of `ci/verify`.
"""

import os
import subprocess
import sys
from pathlib import Path

COMMAND = Path(__file__).resolve().parents[2] / "build/bin/quantcheck"
MOST_RATIO = 3


def seconds(*options: str) -> float:
    before = os.times()
    command = [str(COMMAND), "run", "--seed", "7", "--shard", "1/4", *options]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    after = os.times()
    return (
        after.children_user + after.children_system - before.children_user - before.children_system
    )


def main() -> int:
    on_host = seconds()
    print(f"host     {on_host:5.1f} s")
    ratios = []
    for architecture in ("gfx1100", "gfx1201", "gfx942", "gfx950"):
        emulated = seconds("--emulate", architecture)
        ratios.append(emulated / on_host)
        print(f"{architecture:8} {emulated:5.1f} s, {ratios[-1]:.1f} times as much")
    return 0 if max(ratios) <= MOST_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Times a GEMM on matrix instructions in the interpreter, as each architecture, on one core.
Exits 1 below 5 GFLOP/s. It needs `ci/setup rocm`.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
STAND_IN = SOURCE / "build/lib/quantcheck/hip"
LEAST_GFLOPS = 5


def gflops(program: Path, arch: str) -> float:
    env = os.environ | {"LD_LIBRARY_PATH": str(STAND_IN), "QUANTCHECK_EMULATE": arch}
    return float(subprocess.check_output([program], env=env))


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        program, source = Path(scratch) / "gemm", SOURCE / "ci/bench.d/interpreter_gemm.hip"
        subprocess.run([SOURCE / "ci/hipcc", source, "-o", program], check=True)
        speeds = {
            arch: gflops(program, arch) for arch in ("gfx1100", "gfx1201", "gfx942", "gfx950")
        }
    for arch, speed in speeds.items():
        print(f"{arch:8} {speed:5.1f} GFLOP/s")
    return 0 if min(speeds.values()) >= LEAST_GFLOPS else 1


if __name__ == "__main__":
    sys.exit(main())

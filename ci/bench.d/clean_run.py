"""Times a command that must find nothing, for the benchmarks of `audit` and `compare`."""

import os
import subprocess
import sys
import time
from pathlib import Path


def measure(*arguments: Path | str) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of processor time, and peak megabytes.

    Those count the resident pages of a mapping, and are at least the calling script's own, from
    which a child's start. Exits if the command has any finding.
    """
    start = time.perf_counter()
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    if not output.endswith(" 0 errors, 0 warnings\n"):
        sys.exit(f"the stand-in was not found clean:\n{output}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000

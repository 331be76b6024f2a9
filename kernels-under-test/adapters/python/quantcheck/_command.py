"""The quantcheck command that this package carries."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import unittest
from pathlib import Path
from typing import NoReturn

FAILED = 1
NOTHING_RAN = 77


def _program() -> str:
    carried = Path(__file__).parent / "_native" / "bin" / "quantcheck"
    found = str(carried) if carried.exists() else shutil.which("quantcheck")
    if found is None:
        raise FileNotFoundError("this package carries no quantcheck command, and PATH has none")
    return found


def _environment() -> dict[str, str]:
    """Python workers run in the environment that this package is installed in."""
    return {"QUANTCHECK_PYTHON": sys.executable, **os.environ}


def main() -> NoReturn:
    os.execve(_program(), ["quantcheck", *sys.argv[1:]], _environment())


def check(
    implementation: str | os.PathLike[str], *arguments: object, suite: str | None = None
) -> None:
    """Runs `quantcheck run --impl IMPLEMENTATION ARGUMENTS...` as a test.

    Raises AssertionError, with the report, if a check fails; unittest.SkipTest, which pytest
    honours too, if nothing could run; and RuntimeError if the arguments or the file are unusable.
    """
    __tracebackhide__ = True
    command = [_program(), "run", "--impl", os.fspath(implementation), *map(str, arguments)]
    if suite is not None:
        command += ["--suite", suite]
    result = subprocess.run(
        command, env=_environment(), capture_output=True, text=True, check=False
    )
    report = result.stdout + result.stderr
    if result.returncode == FAILED:
        raise AssertionError(report)
    if result.returncode == NOTHING_RAN:
        raise unittest.SkipTest(report)
    if result.returncode != 0:
        raise RuntimeError(report)
    print(report)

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
NOT_CHECKED = 77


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
    implementation: str | os.PathLike[str],
    *arguments: object,
    suite: str | None = None,
    allow_skip: bool = False,
) -> None:
    """Runs `quantcheck run --impl IMPLEMENTATION ARGUMENTS...` as a test.

    Raises AssertionError, with the report, if a check fails or what was asked for could not be
    checked, and RuntimeError if the arguments or the file are unusable. With `allow_skip`, what
    could not be checked raises unittest.SkipTest, which pytest honours too.
    """
    __tracebackhide__ = True
    for name, value in (("implementation", implementation), ("suite", suite)):
        if value is not None and not value:
            raise RuntimeError(f"quantcheck.check: {name} is empty")
    command = [_program(), "run", "--impl", os.fspath(implementation), *map(str, arguments)]
    if suite is not None:
        command += ["--suite", suite]
    # pytest-xdist has given each core a test already.
    if "PYTEST_XDIST_WORKER" in os.environ and not any(w.startswith("--jobs") for w in command):
        command += ["--jobs", "1"]
    result = subprocess.run(
        command, env=_environment(), capture_output=True, text=True, check=False
    )
    report = result.stdout + result.stderr
    if result.returncode == FAILED:
        raise AssertionError(report)
    if result.returncode == NOT_CHECKED:
        if allow_skip:
            raise unittest.SkipTest(report)
        raise AssertionError(f"{report}Not checked. If a skip is acceptable, pass allow_skip=True.")
    if result.returncode != 0:
        raise RuntimeError(report)
    print(report)

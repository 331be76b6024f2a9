"""Exports a case, and runs its tests as someone would who has no quantcheck."""

import json
import os
import subprocess
import sys
from pathlib import Path

from support import failures, quantcheck_json

#: Switches off the known bugs that a test was exported with.
FIXED = {"QUANTCHECK_MUTANTS": ""}


def failing_case(*run_arguments, env=None):
    """The file of the first failure of a run."""
    report = quantcheck_json(*run_arguments, status=1, env=env)
    return failures(report)[0]["file"]


def write_case(case, **implementation):
    Path("case.json").write_text(json.dumps(case | {"implementation": implementation}))
    return "case.json"


def export(case, *options, out="out", **expected):
    return quantcheck_json("export", case, "--out", out, *options, **expected)


def run_alone(*command, **variables):
    kept = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.run(
        command,
        env=kept | {"PATH": "/usr/bin:/bin", "OPENBLAS_NUM_THREADS": "1"} | variables,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )


def complaint_of(exported, **variables):
    """The message with which the Python test fails, or None if it passes."""
    result = run_alone(sys.executable, exported["test"], **variables)
    if result.returncode == 0:
        return None
    # Any other exception is a fault of the test's own.
    kinds = ("AssertionError: ", "kernel_harness.kernel.Stopped: ")
    lines = [line for line in result.stderr.splitlines() if line.startswith(kinds)]
    assert lines, result.stderr
    return lines[-1]


def googletest_of(all_exported):
    """One program with all their tests, which share a folder."""
    folder = Path(all_exported[0]["googletest"]).parent.resolve()
    lines = [f'#include "{folder}/kernel_harness/kernel.hpp"']
    for number, exported in enumerate(all_exported):
        file = Path(exported["googletest"]).resolve()
        lines += [f"namespace test{number} {{", f'#include "{file}"', "}"]
    Path("all.cpp").write_text("\n".join(lines))
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-lgtest", "-lgtest_main", "-ldl"]
    subprocess.run(["c++", "all.cpp", *flags, "-o", "all"], check=True)

    def passes(exported, **variables):
        name = Path(exported["googletest"]).name.removesuffix("_test.cpp")
        result = run_alone("./all", f"--gtest_filter={name}.*", **variables)
        assert f"[ RUN      ] {name}." in result.stdout
        return result.returncode == 0

    return passes

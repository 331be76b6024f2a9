"""What the tests of the command share."""

import json
import os
import re
import resource
import shlex
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("QUANTCHECK_BUILD", SOURCE / "build"))
COMMAND = BUILD / "bin" / "quantcheck"
SEED = os.environ.get("QUANTCHECK_SEED", "1")


def command_line(arguments, seed=SEED, trigger=False):
    """With the seed where the command would pick a fresh one, so that one tree gives one answer.

    A failure's trigger takes dozens of calls to find, so it is looked for only on request. Tests
    run side by side, so a command has one job unless it is given more.
    """
    words = list(map(str, arguments))
    draws_cases = words[:1] in (["run"], ["calibrate"]) or "--red" in words
    if draws_cases and seed != "fresh" and "--seed" not in words:
        words[1:1] = ["--seed", seed]
    if words[:1] in (["run"], ["replay"], ["export"]) and not trigger:
        words.insert(1, "--no-trigger")
    has_jobs = any(word.startswith("--jobs") for word in words)
    if words[:1] == ["run"] and not has_jobs:
        words[1:1] = ["--jobs", "1"]
    return [COMMAND, *words]


def quantcheck(*arguments, status=0, env=None, seed=SEED, trigger=False):
    """Runs the command, checks its exit status (one, or any of a tuple), and gives the process."""
    result = subprocess.run(
        command_line(arguments, seed, trigger),
        capture_output=True,
        text=True,
        check=False,
        env={**os.environ, **(env or {})},
    )
    allowed = status if isinstance(status, tuple) else (status,)
    assert result.returncode in allowed, result.stdout + result.stderr
    return result


def capped(*arguments, file_bytes=resource.RLIM_INFINITY):
    """With 1 GB of address space and 5 seconds of processor time, which load does not stretch."""

    def set_limits():
        resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))

    # A limit on size would cut gcov's files short too. So it may write none, and complains of that.
    no_gcov_files = {} if file_bytes == resource.RLIM_INFINITY else {"GCOV_PREFIX": os.devnull}
    result = subprocess.run(
        command_line(arguments),
        preexec_fn=set_limits,
        env=os.environ | no_gcov_files,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    result.stderr = re.sub(r"(?m)^profiling:.*\n", "", result.stderr)
    return result


def quantcheck_json(*arguments, **options):
    return json.loads(quantcheck(*arguments, "--json", **options).stdout)


def failures(report):
    """The shrunk failures of a `run --json` report."""
    return [failure for checked in report["properties"] for failure in checked["failures"]]


def replay_line(failure):
    """The arguments of the command that a failure prints."""
    return shlex.split(failure["replay"])[1:]


def witness_case(bug, test):
    """What a case file would hold for one of a known bug's witnesses, with no bug on."""
    record = json.loads((SOURCE / "golden/bugs" / f"{bug}.json").read_text())
    params = next(red["witness"] for red in record["red"] if red["property"] == test)
    return {"format": "quantcheck-case", "version": 1, "property": test, "params": params}


def plugin(name):
    """One of those built from suites/selftest/plugins."""
    return BUILD / "test-plugins" / f"{name}.so"


def rocm_plugin(variant=""):
    """Skips the test if it was not built."""
    library = BUILD / "lib/quantcheck" / f"builtin-rocm{variant}.so"
    if not library.exists():
        pytest.skip(f"built without {library.name}")
    return library


def misbehaving(fault, *options):
    """The arguments that run the plug-in of that name, with one of its faults."""
    return ["run", "--impl", plugin("misbehaving"), "--set", f"fault={fault}", *options]


def shared(relative):
    """Other people's data, which lies beside the checkout. Skips the test if it is absent."""
    path = SOURCE.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is absent")
    return path


def assert_is_stryker_report(file):
    """Call it last: without the schema, the rest of the test is skipped."""
    schema = json.loads(shared("mutation-testing-report-schema.json").read_text())
    pytest.importorskip("jsonschema").validate(json.loads(Path(file).read_text()), schema)

"""The kquant suite on the built-in: which checks each bug trips, and which it leaves green."""

import pytest
from support import failures, quantcheck, quantcheck_json

OUTPUTS = {"kquant.matmul", "kquant.probes", "kquant.matmul_id", "kquant.experts", "kquant.corpus"}
COUNTERS = {"kquant.admission", "kquant.dispatch"}


def run(*options, **expected):
    return quantcheck_json("run", "--suite", "kquant", *options, **expected)


def green(report):
    return {p["id"] for p in report["properties"] if p["passed"] and not p["failed"]}


@pytest.mark.parametrize(
    "bug",
    [
        "gfx1100-wmma-not-admitted",
        "wmma-switch-ignored",
        "attention-wmma-admitted",
        "other-gfx11-admitted",
    ],
)
def test_gate_bugs_fail_dispatch_checks_while_the_numbers_hold(bug):
    report = run("--mutant", bug, status=1)
    assert {failure["kind"] for failure in failures(report)} == {"wrong-choice"}
    assert green(report) >= OUTPUTS


@pytest.mark.parametrize("bug", ["q4k-wmma-launch-removed", "q6k-wmma-launch-removed"])
def test_removed_launches_fail_output_checks_while_the_counters_hold(bug):
    report = run("--mutant", bug, status=1)
    assert {failure["kind"] for failure in failures(report)} <= {"unwritten-output", "wrong-values"}
    assert green(report) >= COUNTERS
    assert not green(report) & {"kquant.matmul", "kquant.matmul_id", "kquant.experts"}


def test_gfx12_fragments_are_right_on_gfx12_alone():
    options = ["run", "--suite", "kquant.matmul", "--mutant", "gfx12-fragments-on-gfx11"]
    assert "halves" in failures(quantcheck_json(*options, status=1))[0]["message"]
    quantcheck(*options, "--set", "arch=gfx1201")


@pytest.mark.parametrize(
    ("architecture", "skipped"), [("gfx1201:xnack-", 0), ("gfx942:sramecc+:xnack-", 1)]
)
def test_other_architectures_pass(architecture, skipped):
    assert run("--set", f"arch={architecture}")["skipped"] == skipped


@pytest.mark.parametrize(("value", "status"), [("0", 0), ("00", 1), ("", 1), ("false", 1)])
def test_only_zero_forces_the_scalar_path(value, status):
    """A removed launch shows whether WMMA was taken, and an inherited switch is no false alarm."""
    suites = ["--suite", "kquant.probes", "--suite", "kquant.dispatch"]
    options = [*suites, "--mutant", "q4k-wmma-launch-removed"]
    quantcheck("run", *options, status=status, env={"QUANTCHECK_WMMA": value})

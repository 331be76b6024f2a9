"""`--expect`: a known failure keeps a run green, but never for ever and never in silence."""

import json
from pathlib import Path

import pytest
from support import failures, plugin, quantcheck, quantcheck_json

ENTRY = {
    "property": "moe.activ*",
    "params": {"tokens": [2, "3*"]},
    "architecture": "*",
    "link": "ticket 7",
    "expires": "2999-12-31",
}


def write_list(**changes):
    document = {
        "format": "quantcheck-expected-failures",
        "version": 1,
        "entries": [ENTRY | changes],
    }
    Path("known.json").write_text(json.dumps(document))


def run(fault, status, suites=("moe.activation", "moe.reduce"), **changes):
    write_list(**changes)
    options = ["--impl", plugin("misbehaving"), "--set", f"fault={fault}", "--seed", 1]
    options += [f"--suite={suite}" for suite in suites]
    return quantcheck_json("run", *options, "--expect", "known.json", status=status)


def witness(tokens):
    params = {"intermediate": 32, "tokens": tokens, "dtype": "float32", "seed": 1}
    return {"property": "moe.activation", "params": params}


def test_expected_failures_are_counted_apart():
    report = run("overrun", 0, kind="out-of-bounds-write")
    assert report["failed"] == 0
    assert report["expected_failures"] > 0


def test_an_entry_excuses_its_cases_where_another_property_repeats_them():
    assert run("overrun", 0, ["moe.fences", "moe.stage_sizes"], params={})["expected_failures"] > 0


@pytest.mark.parametrize(
    "changes", [{"kind": "crash"}, {"architecture": "gfx9*"}, {"property": "moe.red*"}]
)
def test_an_entry_for_something_else_excuses_nothing(changes):
    assert run("overrun", 1, **changes)["expected_failures"] == 0


@pytest.mark.parametrize(("architecture", "status"), [("gfx11*", 0), ("gfx9*", 1)])
def test_an_entry_follows_the_builtins_architecture(architecture, status):
    write_list(property="moe.reduce", params={}, architecture=architecture)
    bug = ["--mutant", "stale-output-hides-partial-write", "--suite", "moe.reduce", "--seed", 1]
    quantcheck("run", *bug, "--expect", "known.json", status=status)


def test_a_new_failure_does_not_shrink_into_a_known_one():
    (failure,) = failures(run("overrun", 1, params={"tokens": 2}))
    assert failure["params"]["tokens"] == 33


def test_an_expired_entry_fails_the_run():
    (complaint,) = run("overrun", 1, expires="2020-01-31")["stale_entries"]
    assert "ticket 7 expired on 2020-01-31" in complaint


def test_an_entry_that_now_passes_fails_the_run():
    (complaint,) = run("none", 1)["stale_entries"]
    assert "ticket 7 now passes" in complaint


def test_a_witness_decides_whether_an_entry_is_stale():
    run("overrun", 0, params={}, witness=witness(tokens=2))
    assert run("overrun", 1, params={}, witness=witness(tokens=1))["stale_entries"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"expires": "2027-02-30"}, "entries[0].expires is 2027-02-30"),
        ({"link": None}, "entries[0].link is missing"),
        ({"kind": "segfault"}, "entries[0].kind"),
        ({"witness": witness(tokens=1)}, "does not match its own entry"),
    ],
)
def test_a_bad_entry_is_named(changes, words):
    error = run("overrun", 2, **changes)["error"]
    assert error.startswith("known.json: ")
    assert words in error


def test_a_missing_list_is_an_error():
    quantcheck("run", "--expect", "nope.json", status=2)

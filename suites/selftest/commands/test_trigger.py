"""The trigger of a failure, its entry of expected failures, and a run's short output."""

import json
from pathlib import Path

import pytest
from c_examples import LINEAR, compiled
from scripted import ENVIRONMENT, scripted
from support import failures, misbehaving, quantcheck, quantcheck_json

STORE = "to_bf16(sum);"


def run_where(condition, suite="linear.whole_path"):
    library = compiled(LINEAR, (STORE, f"to_bf16(({condition}) ? -sum : sum);"))
    return ["run", "--impl", library, "--suite", suite]


def expecting(*entries):
    document = {"format": "quantcheck-expected-failures", "version": 1, "entries": entries}
    Path("expected.json").write_text(json.dumps(document))
    return ["--expect", "expected.json"]


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("k == group_size", "k equals group_size"),
        ("k > group_size", "k is over group_size"),
        ("m > 17", "m is over 17"),
        ("m <= 4", "m is under 5"),
        ("n % 64 != 0", "n is not a multiple of 64"),
        ("bias != NULL && group_size == 64", "bias is true and group_size is 64"),
    ],
)
def test_the_trigger_is_the_faults_condition_and_its_entry_excuses_it(condition, words):
    arguments = run_where(condition)
    (failure,) = failures(quantcheck_json(*arguments, status=1, trigger=True))
    assert failure["trigger"].startswith(f"fails when {words}; any ")
    report = quantcheck_json(*arguments, *expecting(failure["expect"]))
    assert report["expected_failures"] > 0 and report["passed"] > 0

    # It excuses no other bug, and goes stale with the fix.
    quantcheck(*run_where("1"), "--expect", "expected.json", status=1)
    assert "now passes" in quantcheck(*run_where("0"), "--expect", "expected.json", status=1).stdout


def test_failures_with_one_trigger_are_shown_once():
    arguments = run_where("k == group_size", "linear")
    printed = quantcheck(*arguments, "--report", "out", status=1, trigger=True).stdout
    found = failures(json.loads(Path("out/report.json").read_text()))
    repeats = printed.count("fails too, with the trigger of linear.whole_path")
    assert repeats >= 3 and printed.count("FAILED") + repeats == len(found)
    assert quantcheck("merge", "out", status=1).stdout.count("FAILED") == printed.count("FAILED")
    assert quantcheck("merge", "out", "--verbose", status=1).stdout.count("FAILED") == len(found)
    pasted = next(line for line in printed.splitlines() if line.startswith("  expect "))
    assert json.loads(pasted.removeprefix("  expect ")) == found[0]["expect"]


def test_a_saved_case_has_its_trigger_found_too():
    (failure,) = failures(
        quantcheck_json(*misbehaving("crash", "--suite", "moe.activation"), status=1, trigger=True)
    )
    assert "fails when tokens is over 1; any intermediate" in failure["trigger"]
    replay = ["replay", failure["file"], *misbehaving("crash")[1:]]
    assert quantcheck_json(*replay, status=1, trigger=True)["trigger"] == failure["trigger"]
    assert "trigger" not in quantcheck_json(*replay, status=1)


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ({"ovr": 1}, "did you mean over"),
        ({"over": "tokns"}, "did you mean tokens"),
        ({"over": 1, "under": 9}, "must have one member"),
        ({"over": []}, "is empty"),
        ({"over": 1.5}, "over"),
    ],
)
def test_a_wrong_condition_is_refused(condition, words):
    entry = {"property": "moe.*", "params": {"hidden": condition}, "architecture": "*"}
    options = expecting(entry | {"link": "T-1", "expires": "2099-01-01"})
    assert words in quantcheck("run", "--suite", "moe.reduce", *options, status=2).stderr


def test_a_green_run_prints_a_line_for_each_suite_and_counts_what_it_skips():
    arguments = scripted("pass")[:3]
    report = quantcheck_json(*arguments, env=ENVIRONMENT)
    lines = quantcheck(*arguments, env=ENVIRONMENT).stdout.splitlines()
    suites = {checked["id"].split(".")[0] for checked in report["properties"]}
    assert [line.split()[0] for line in lines[2:-2]] == sorted(suites)
    skipped = [int(line.partition(" skipped")[0].split()[-1]) for line in lines[2:-2]]
    assert sum(skipped) == report["skipped"] > 50
    assert [line.split()[0] for line in lines[2:-2] if "not offered" not in line] == ["moe"]
    assert "is not offered" in quantcheck(*arguments, "--verbose", env=ENVIRONMENT).stdout


def test_repro_of_all_bugs_prints_only_those_that_do_not_reproduce():
    arguments = ["repro", "--all", "--suite", "moe.reduce"]
    assert "  red " not in quantcheck(*arguments).stdout
    assert "  red " in quantcheck(*arguments, "--verbose").stdout

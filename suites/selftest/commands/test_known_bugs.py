"""Every record in golden/bugs: its witnesses, and generated cases without them."""

import json

import pytest
from support import SOURCE, failures, quantcheck, quantcheck_json

RECORDS = [json.loads(file.read_text()) for file in sorted((SOURCE / "golden/bugs").glob("*.json"))]
each_record = pytest.mark.parametrize("record", RECORDS, ids=lambda record: record["id"])


@each_record
def test_witnesses_go_red_then_green(record):
    (bug,) = quantcheck_json("repro", record["id"])["bugs"]
    for shown, recorded in zip(bug["tests"], record["red"], strict=True):
        assert shown["red"].startswith(recorded["kind"])
        assert shown["green"] == "passed"


@each_record
def test_generated_cases_find_it_and_replay(record):
    for test in record["red"]:
        options = ["--suite", test["property"], "--mutant", record["id"], "--seed", 1]
        options += ["--tier", test.get("tier", "quick")]
        found = failures(quantcheck_json("run", *options, status=1))
        failure = next(failure for failure in found if failure["kind"] == test["kind"])

        replayed = quantcheck_json("replay", failure["file"], status=1)
        assert (replayed["kind"], replayed["message"]) == (failure["kind"], failure["message"])
        quantcheck("replay", failure["file"], "--impl", "builtin")

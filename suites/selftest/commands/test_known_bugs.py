"""Every record in golden/bugs. `quantcheck mutate` shows that generated cases find each."""

import json
import re
from fnmatch import fnmatch

import pytest
from support import SOURCE, failures, quantcheck, quantcheck_json, shared

RECORDS = [json.loads(file.read_text()) for file in sorted((SOURCE / "golden/bugs").glob("*.json"))]
IDS = {record["id"] for record in RECORDS}


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record["id"])
def test_witnesses_go_red_then_green(record):
    (bug,) = quantcheck_json("repro", record["id"])["bugs"]
    on_host = [
        test
        for test in record["red"]
        if "host" in test.get("backends", ["host"])
        and any(fnmatch("gfx1100", pattern) for pattern in test.get("architectures", ["*"]))
    ]
    for shown, recorded in zip(bug["tests"], on_host, strict=True):
        assert shown["red"].startswith(recorded["kind"])
        assert shown["green"] == "passed"


@pytest.mark.parametrize(
    ("bug", "test"),
    [
        ("rdna3-moe-zero-points-dropped", "moe.whole_path"),
        ("quark-fused-name-exclude", "loading.exclusion"),
        ("fp8-rms-scale-relabelled", "fp8.into_gemm"),
        ("gfx12-fragments-on-gfx11", "kquant.matmul"),
    ],
)
def test_a_generated_failure_replays(bug, test):
    options = ["--suite", test, "--mutant", bug, "--seed", 1]
    failure = failures(quantcheck_json("run", *options, status=1))[0]
    replayed = quantcheck_json("replay", failure["file"], status=1)
    assert (replayed["kind"], replayed["message"]) == (failure["kind"], failure["message"])
    quantcheck("replay", failure["file"], "--impl", "builtin")


def test_records_follow_the_schema_and_span_its_kinds():
    schema = json.loads((SOURCE / "golden/bug.schema.json").read_text())
    for record in RECORDS:
        pytest.importorskip("jsonschema").validate(record, schema)
    assert {record["kind"] for record in RECORDS} == set(schema["properties"]["kind"]["enum"])


def builtin_source():
    files = (SOURCE / "kernels-under-test/builtin").rglob("*.*")
    return "".join(file.read_text() for file in files)


def test_each_hook_has_a_record_and_each_record_a_hook():
    assert set(re.findall(r'QC_(?:MUTANT|UNLESS_BUG)\(\s*"([^"]+)"', builtin_source())) == IDS


def test_correct_code_is_not_the_body_of_a_negated_hook():
    assert not re.findall(r"!QC_MUTANT.*", builtin_source())


def test_only_hooks_call_the_code_of_known_bugs():
    callers = [text for text in builtin_source().split(";") if re.search(r"\bbugs::", text)]
    assert callers and all("if (QC_MUTANT(" in text for text in callers)


def test_each_public_bug_is_recreated_or_left_out_with_a_reason():
    public = {bug["id"] for bug in json.loads(shared("public-bugs.json").read_text())}
    left_out = re.findall(r"^\| \[`([^`]+)`\]", (SOURCE / "docs/known-bugs.md").read_text(), re.M)
    assert public - IDS == set(left_out)

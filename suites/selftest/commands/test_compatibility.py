"""What an earlier release stored, or was written against, still works and means the same."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import SOURCE, quantcheck, quantcheck_json

SAMPLES = SOURCE / "golden/samples"
CASES = sorted((SAMPLES / "cases").glob("*.json"))
BUG = "gptq-v2-read-as-v1"
ACTIVATION = ["--impl", "./plugin.so", "--suite", "moe.activation", "--seed", 1]
# Each format's sample, and the command that reads it.
READERS = {
    f"cases/{CASES[0].name}": ["replay", f"cases/{CASES[0].name}", "--impl", "builtin"],
    f"bugs/{BUG}.json": ["repro", "--all", "--bugs", "bugs"],
    "expected-failures.json": ["run", *ACTIVATION, "--expect", "expected-failures.json"],
    "mutation-plan.json": ["mutate", "--source", "--plan", "mutation-plan.json", "--work", "work"],
    "reports/shard-1.json": ["merge", "reports/shard-1.json", "reports/shard-2.json"],
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Built with no include path, and so against the old header."""
    built = tmp_path_factory.mktemp("plugin") / "plugin.so"
    source = SAMPLES / "plugin/plugin.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-lm", "-o", built], check=True)
    return built


@pytest.fixture(autouse=True)
def _among_the_samples(library, _in_scratch_folder):
    shutil.copytree(SAMPLES, ".", dirs_exist_ok=True)
    shutil.copy(library, ".")


def read(file):
    return json.loads(Path(file).read_text())


def as_far_as(old, new):
    """`new`, without the members that have been added since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_far_as(old[key], value) for key, value in new.items() if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [as_far_as(*pair) for pair in zip(old, new, strict=True)]
    return new


def test_an_old_plugin_loads_and_passes():
    report = quantcheck_json("run", *ACTIVATION)
    assert report["passed"] > report["properties"][0]["declined"]


def test_the_header_has_only_been_added_to():
    def declarations(header):
        text = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.S)
        return [" ".join(line.split()).rstrip(",") for line in text.splitlines() if line.strip()]

    current = iter(declarations(SOURCE / "kernels-under-test/api/quantcheck/plugin.h"))
    # Each search goes on from the last match, so the order counts too.
    assert [line for line in declarations(SAMPLES / "plugin/plugin.h") if line not in current] == []


@pytest.mark.parametrize("file", CASES, ids=lambda file: file.stem)
def test_a_case_replays_to_the_same_failure_on_the_same_data(file):
    """The message is a hash of the plug-in's inputs, or names the model's modules."""
    saved = read(file)
    implementation = saved["implementation"]
    options = [f"--set={name}={value}" for name, value in implementation["options"].items()]
    options += [f"--mutant={bug}" for bug in implementation["mutants"]]
    replayed = quantcheck_json("replay", file, "--impl", implementation["name"], *options, status=1)
    assert as_far_as(saved["failure"], replayed) == saved["failure"]
    assert replayed["params"] == saved["params"]
    assert quantcheck_json("replay", file, "--impl", "builtin")["status"] == "passed"


EVERY_PROPERTY = sorted((SAMPLES / "every-property").glob("*.json"))
CHECKPOINTS = {"int4": "compressed-tensors-int4", "fp8": "fp8-block", "gguf": "gguf-q6_k"}


def test_each_property_of_the_release_has_a_sample():
    assert len({read(file)["property"] for file in EVERY_PROPERTY}) == 63


# Their samples have integer codes, whose bound also allows for a zero point after the sum.
WIDER_BOUNDS = {
    "kquant": "checkpoint checkpoint_experts corpus experts matmul_id probes real_matmul_id",
    "moe": "checkpoint damaged down extras gate_up probes second_launch sharding token_order "
    "undeclared whole_path",
}


def first_wrong_element(message):
    """Its place, its expected and actual values, and then its bound."""
    values, bound = re.search(r"^first: (.*), allowed (\S+)", message, re.M).groups()
    return values, float(bound)


@pytest.mark.parametrize("file", EVERY_PROPERTY, ids=lambda file: file.stem)
def test_a_case_of_each_property_fails_as_it_did(file):
    """A message has the expected value and its bound, so both are held to the release's too."""
    saved = read(file)
    if folder := saved["params"].get("checkpoint", "").split("/")[0]:
        quantcheck("generate", "--layout", CHECKPOINTS[folder], "--out", folder)
    replayed = quantcheck_json("replay", file, status=1)
    assert replayed["kind"] == saved["failure"]["kind"]
    suite, name = saved["property"].split(".")
    if name in WIDER_BOUNDS.get(suite, "").split():
        values, bound = first_wrong_element(saved["failure"]["message"])
        values_now, bound_now = first_wrong_element(replayed["message"])
        assert values_now == values
        assert bound <= bound_now < 2.5 * bound
    else:
        assert replayed["message"] == saved["failure"]["message"]


def test_a_bug_record_goes_red_then_green():
    (bug,) = quantcheck_json(*READERS[f"bugs/{BUG}.json"])["bugs"]
    assert (bug["id"], bug["reproduced"]) == (BUG, True)


def test_expected_failures_excuse_their_cases_until_they_pass():
    options = ["run", "--suite", "kquant.matmul", "--seed", 1, "--expect", "expected-failures.json"]
    failing = ["--impl", "./plugin.so", "--set", "fingerprint=kquant.matmul"]
    assert quantcheck_json(*options, *failing)["expected_failures"] > 0
    entries = Path("expected-failures.json")
    entries.write_text(entries.read_text().replace("gfx11*", "*"))
    (stale,) = quantcheck_json(*options, "--cases", 1, status=1)["stale_entries"]
    assert "https://example.com/tickets/1 now passes" in stale


def test_a_plan_sets_the_same_mutants_aside():
    mutants = quantcheck_json(*READERS["mutation-plan.json"])["mutants"]
    set_aside = {mutant["id"] for mutant in mutants if mutant["status"] == "equivalent"}
    assert set_aside == {entry["id"] for entry in read("mutation-plan.json")["equivalent"]}
    assert {mutant["line"] for mutant in mutants if mutant["status"] == "killed"} == {7, 8}


def test_reports_merge_to_the_same_report():
    merged = quantcheck_json(*READERS["reports/shard-1.json"], "--report", "out", status=1)
    saved = read("reports/merged.json")
    assert as_far_as(saved, merged) == saved
    assert "first scale is used for all its groups" in Path("out/junit.xml").read_text()


@pytest.mark.parametrize("file", READERS)
def test_a_newer_version_is_refused_by_name(file):
    Path(file).write_text(json.dumps({**read(file), "version": 1000}))
    message = quantcheck(*READERS[file], status=2).stderr
    assert file in message
    assert "version is 1000, but this release reads only up to" in message


@pytest.mark.parametrize("file", READERS)
def test_a_comment_changes_nothing(file):
    arguments = READERS[file] + (["--count", 1] if "plan" in file else [])
    before = quantcheck_json(*arguments, status=(0, 1))
    Path(file).write_text(json.dumps({**read(file), "comment": {"any": [1]}}))
    assert quantcheck_json(*arguments, status=(0, 1)) == before

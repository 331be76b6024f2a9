"""The options and JSON members that scripts rely on. These tables are only ever added to."""

import re
import shlex

import pytest
from manual_commands import command_names
from reader_files import write_model_and_tokens
from support import SOURCE, quantcheck, quantcheck_json

IMPLEMENTATION = "--sanitize --emulate --wrap --impl --mutant --bugs --set --numerics --timeout"
SELECTION = "--suite --tier --seed --cases --checkpoint --shapes-from --expect --save"
OPTIONS = {
    "audit": "--tp --ep --headers-only --impl --mutant --set --timeout --sanitize --wrap",
    "bisect": f"{IMPLEMENTATION} --good --bad --build",
    "calibrate": f"--impl --set --timeout --sanitize --emulate --wrap {SELECTION}",
    "compare": "--report",
    "export": f"{IMPLEMENTATION} --out --no-trigger",
    "generate": "--layout --exclude --family --shapes-from --seed --out",
    "init": "--language --out",
    "list": "",
    "merge": "--report --verbose",
    "mutate": "--seed --shard --jobs --report --impl --bugs --set --numerics --timeout --suite "
    "--sanitize --tier --cases --expect --source --file --build --plan --since --count --work "
    "--emulate --wrap",
    "reference": "--layer --input --out",
    "replay": f"--debug --no-trigger {IMPLEMENTATION}",
    "repro": f"--all --verbose --red --green {IMPLEMENTATION} {SELECTION}",
    "run": f"{IMPLEMENTATION} {SELECTION} --case --jobs --for --shard --report --list "
    "--verbose --no-trigger",
}

BUG = "stale-output-hides-partial-write"
SAMPLES = SOURCE / "golden/samples"
CASE = shlex.quote(str(next((SAMPLES / "cases").glob("loading.*"))))
PLAN = shlex.quote(str(SAMPLES / "mutation-plan.json"))
STAGE = "--suite moe.reduce --seed 1"
FAILURE = "property case params kind operation message runs failing_runs"
OF_MUTATE = "format version release implementation tier seed killed survived mutation"
# The members of each object, by its path. "[]" is any item of a list. The members of a report of
# `run` or `merge` are those of golden/samples/reports.
MEMBERS = {
    "list suites": {"[]": "id summary"},
    "init": {"": "out operation line commands"},
    "list nothing": {"": "error"},
    "generate --layout awq --out model": {"": "out case notes"},
    "audit model --tp 64": {
        "": "errors warnings quantized_modules float_modules not_checked findings bytes_read "
        "left_out",
        "findings[]": "severity check module message",
    },
    "compare model original": {
        "": "quantized float errors warnings compared_modules weights not_checked findings",
        "findings[]": "severity check module message",
    },
    "reference model --layer 3 --input tokens.safetensors --out out.safetensors": {"": "out shape"},
    f"replay {CASE}": {"": f"status {FAILURE}"},
    f"replay {CASE} --impl builtin": {"": "status property case"},
    f"repro {BUG}": {
        "": "reproduced bugs",
        "bugs[]": "id reproduced tests",
        "bugs[].tests[]": "property case red green",
    },
    f"repro --red builtin --green builtin --mutant {BUG} {STAGE}": {
        "": "verdict red green seed cases fixed regressed failing_on_both properties",
        "properties[]": "id cases fixed regressed failing_on_both witnesses",
        "properties[].witnesses.fixed": f"{FAILURE} file",
    },
    "calibrate --suite loading.partial --cases 1 --seed 1": {"": "preset bugs_tried missed"},
    f"mutate {BUG} {STAGE}": {
        "": OF_MUTATE,
        "mutation": "tests bugs problems",
        "mutation.bugs[]": "id title kind status cells",
    },
    f"mutate --source --plan {PLAN} --count 1 --work work": {
        "": f"{OF_MUTATE} crashed timed_out equivalent not_compiled mutants",
        "mutants[]": "id status test reason mutator file line was became",
    },
}


def test_the_commands():
    assert command_names() == list(OPTIONS)


@pytest.mark.parametrize("command", OPTIONS)
def test_the_options(command):
    shown = re.findall(r"^  (--[a-z-]+)", quantcheck(command, "--help").stdout, re.M)
    assert sorted(shown) == sorted([*OPTIONS[command].split(), "--json"])


@pytest.mark.parametrize("command", MEMBERS, ids=lambda command: command.split()[0])
def test_the_json_members(command):
    if "model" in command.split():
        write_model_and_tokens()
    printed = quantcheck_json(*shlex.split(command), status=(0, 1, 2))
    for path, members in MEMBERS[command].items():
        found = printed
        for step in re.findall(r"\[\]|\w+", path):
            found = found[0 if step == "[]" else step]
        assert set(members.split()) <= set(found), printed

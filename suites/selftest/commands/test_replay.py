"""A saved case is data: it loads no code, and the line that replays it names the code."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from scripted import ENVIRONMENT
from support import failures, plugin, quantcheck, quantcheck_json, witness_case

BUG = "gptq-v2-read-as-v1"
LEAVES_A_MARK = "import pathlib\npathlib.Path('ran').touch()\n"


@pytest.mark.parametrize("name", ["theirs.py", "./theirs.py", "vllm@checkout", "aiter@venv"])
def test_no_code_is_taken_from_the_file(name):
    Path("theirs.py").write_text(LEAVES_A_MARK)
    for package in ("vllm", "torch"):
        Path("checkout", package).mkdir(parents=True)
        Path("checkout", package, "__init__.py").write_text(LEAVES_A_MARK)
    Path("venv/bin").mkdir(parents=True)
    Path("venv/bin/python").write_text("#!/bin/sh\ntouch ran\n")
    Path("venv/bin/python").chmod(0o755)
    case = witness_case(BUG, "moe.processing") | {"implementation": {"name": name}}
    Path("case.json").write_text(json.dumps(case))

    message = quantcheck("replay", "case.json", status=2, env=ENVIRONMENT).stderr
    assert not Path("ran").exists()
    assert f"quantcheck replay case.json --impl {name}\n" in message


def test_the_printed_line_replays_the_failure_whatever_its_names_hold():
    library = "./it's $(touch ran); mine.so"
    shutil.copy(plugin("misbehaving"), library)
    options = ["--impl", library, "--set", "fault=fail", "--numerics", "float32", "--save", "a b"]
    printed = quantcheck("run", *options, "--suite", "moe.activation", status=1).stdout
    line = next(line for line in printed.splitlines() if line.startswith("  replay  "))
    words = shlex.split(line)[2:]
    assert words[2:] == ["--impl", library, "--set", "fault=fail", "--numerics", "float32"]
    assert "launch failed" in quantcheck(*words, status=1).stdout

    refusal = quantcheck(*words[:2], status=2).stderr
    assert shlex.split(refusal.splitlines()[-1])[1:] == words


def test_a_bundled_implementation_needs_no_option():
    report = quantcheck_json("run", "--suite", "moe.whole_path", "--mutant", BUG, status=1)
    (failure,) = failures(report)
    assert failure["replay"].endswith(f" --impl builtin --mutant {BUG}")
    quantcheck("replay", failure["file"], status=1)
    quantcheck("replay", failure["file"], "--impl", "builtin")

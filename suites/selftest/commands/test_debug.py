"""`replay --debug` and --wrap, which put a worker in the hands of a person or a tool."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from scripted import ENVIRONMENT, scripted
from support import (
    COMMAND,
    failures,
    misbehaving,
    quantcheck,
    quantcheck_json,
    replay_line,
    witness_case,
)


@pytest.fixture(autouse=True)
def _keeping_files_here(tmp_path, monkeypatch):
    for name, value in {**ENVIRONMENT, "TMPDIR": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)


def case_of_a_python_file():
    """It is saved with a time-out of 0.5 s."""
    report = quantcheck_json(*scripted("result *= 2"), status=1)
    file = Path(failures(report)[0]["file"])
    case = json.loads(file.read_text())
    case["implementation"]["timeout_seconds"] = 0.5
    file.write_text(json.dumps(case))
    return ["replay", file, "--impl", "scripted.py"]


def typing(keys, *arguments):
    command = [COMMAND, *arguments]
    return subprocess.run(command, input=keys, capture_output=True, text=True, check=False)


def test_a_breakpoint_is_reached_once_and_reads_the_terminal():
    replay = case_of_a_python_file()
    scripted("breakpoint()\nresult *= 2")
    result = typing("p 6 * 7000 + tokens * 0\ncontinue\n", *replay, "--debug")
    assert result.returncode == 1 and "wrong-values" in result.stdout
    assert "42000" in result.stdout and result.stdout.count("(Pdb)") == 2


def test_there_is_no_time_out():
    replay = case_of_a_python_file()
    scripted("time.sleep(1)")
    quantcheck(*replay, "--debug")
    assert "hang" in quantcheck(*replay, status=1).stdout
    quantcheck(*replay, "--debug", "--timeout", 5, status=2)


def test_what_the_worker_prints_is_seen_and_stays_out_of_the_json():
    replay = case_of_a_python_file()
    scripted("print('in the kernel')")
    assert "in the kernel" in quantcheck(*replay, "--debug").stdout
    result = quantcheck(*replay, "--debug", "--json")
    assert "in the kernel" in result.stderr and json.loads(result.stdout)["status"] == "passed"


def test_the_checkpoint_and_the_inputs_are_kept():
    Path("case.json").write_text(
        json.dumps(witness_case("rdna3-moe-zero-points-dropped", "moe.whole_path"))
    )
    printed = quantcheck("replay", "case.json", "--debug").stdout
    folder = Path(re.search(r"files are kept in (.*)", printed)[1])
    assert list(folder.glob("*/config.json"))
    inputs = min(folder.glob("call-*-moe.forward.safetensors"))
    assert b'"hidden_states"' in inputs.read_bytes()


def test_gdb_stops_in_the_plug_in():
    if not shutil.which("gdb"):
        pytest.skip("gdb is absent")
    report = quantcheck_json(*misbehaving("fail", "--suite", "moe.activation"), status=1)
    keys = "set breakpoint pending on\nbreak quantcheck_plugin_v1\nrun\ncontinue\nquit\n"
    result = typing(
        keys, *replay_line(failures(report)[0]), "--debug", "--wrap", "gdb -q -nx --args"
    )
    assert "Breakpoint 1," in result.stdout and "launch failed" in result.stdout


def test_a_wrapper_runs_the_worker_and_may_finish_its_report():
    Path("my tool").write_text('#!/bin/sh\nout=$1; shift\n"$@"\nsleep 2.5\necho "$1" >"$out"\n')
    Path("my tool").chmod(0o755)
    wrapper = "'./my tool' 'its report'"
    printed = quantcheck("run", "--suite", "moe.reduce", "--wrap", wrapper).stdout
    assert f"under {wrapper}" in printed
    assert Path("its report").read_text().endswith("/worker\n")


def test_a_saved_case_holds_no_command():
    run = misbehaving("fail", "--suite", "moe.activation", "--wrap", "env A=1")
    (failure,) = failures(quantcheck_json(*run, status=1))
    assert replay_line(failure)[-2:] == ["--wrap", "env A=1"]
    assert "env A=1" not in Path(failure["file"]).read_text()

    case = witness_case("gptq-v2-read-as-v1", "moe.processing")
    Path("case.json").write_text(json.dumps(case | {"implementation": {"wrap": "touch ran;"}}))
    quantcheck("replay", "case.json", status=2)
    assert not Path("ran").exists()


def test_a_wrapper_that_does_not_exist_is_an_error_and_no_failure():
    assert "no-such-tool" in quantcheck("run", "--wrap", "no-such-tool", status=2).stderr

"""What the engines' adapters share, and those of vLLM and SGLang.

QUANTCHECK_VLLM and QUANTCHECK_SGLANG give an `--impl`, such as vllm@./venv, for the version that
docs/engines names as the newest tried. Without them, the tests that need an engine skip.
"""

import json
import os
import sys

import pytest
from support import SOURCE, failures, quantcheck, quantcheck_json

WHOLE_ENGINES = ["vllm", "sglang"]
ENGINES = [*WHOLE_ENGINES, "aiter"]
THIS_PYTHON = {"QUANTCHECK_PYTHON": sys.executable}


def installed(engine):
    variable = f"QUANTCHECK_{engine.upper()}"
    if variable not in os.environ:
        pytest.skip(f"{variable} names no {engine}")
    return ["--impl", os.environ[variable], "--timeout", 600]


def expected(engine):
    return SOURCE / "golden" / "expected" / f"{engine}.json"


@pytest.mark.parametrize("engine", ENGINES)
def test_an_environment_without_the_engine_is_named(engine, tmp_path):
    python = tmp_path / "venv" / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    python.chmod(0o755)
    result = quantcheck("run", "--impl", f"{engine}@venv", status=2, env={"PYTHONPATH": ""})
    assert f"has no {engine}; name the environment" in result.stderr


@pytest.mark.parametrize(
    ("look_up", "missing"),
    [
        ('"gone.module:load"', "toy.gone.module:load"),
        ('"layers:gone", "layers:Linear.gone"', "toy.layers:gone or toy.layers:Linear.gone"),
        ('"layers:Linear", takes=["prefix", "bias"]', "parameter bias of toy.layers:Linear"),
    ],
)
def test_a_moved_interface_is_named(look_up, missing, tmp_path):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy" / "__init__.py").touch()
    (tmp_path / "toy" / "layers.py").write_text("class Linear:\n def __init__(self, prefix): pass")
    (tmp_path / "toy-1.2.dist-info").mkdir()
    (tmp_path / "toy-1.2.dist-info" / "METADATA").write_text("Name: toy\nVersion: 1.2\n")
    (tmp_path / "adapter.py").write_text(
        f'from quantcheck._adapters._engine import Engine\nEngine("toy").find({look_up})\n'
    )
    result = quantcheck("run", "--impl", "adapter.py", status=2, env=THIS_PYTHON)
    assert f"toy 1.2 has no {missing}\n" in result.stderr


@pytest.mark.parametrize("engine", [*ENGINES, "gemlite", "bitsandbytes", "torchao"])
def test_each_expected_failure_has_a_report(engine):
    for entry in json.loads(expected(engine).read_text())["entries"]:
        page, heading = entry["link"].split("#")
        headings = [line for line in (SOURCE / page).read_text().splitlines() if line[:1] == "#"]
        assert heading in ["-".join(line.lower().split()[1:]) for line in headings]


@pytest.mark.parametrize("engine", WHOLE_ENGINES)
def test_exclusion_fails_only_as_expected(engine):
    suites = ["--suite", "loading.plain_lists", "--suite", "loading.exclusion"]
    report = quantcheck_json("run", *installed(engine), *suites, "--expect", expected(engine))
    assert all(checked["passed"] for checked in report["properties"])


@pytest.mark.parametrize("engine", WHOLE_ENGINES)
def test_a_checkpoint_goes_through_the_fused_experts(engine):
    report = quantcheck_json(
        "run", *installed(engine), "--suite", "moe.whole_path", "--expect", expected(engine)
    )
    assert report["passed"] > 0
    assert failures(report) == []


def test_vllm_loads_each_rank_of_a_linear_module():
    report = quantcheck_json(
        "run", *installed("vllm"), "--suite", "linear.sharding", "--expect", expected("vllm")
    )
    assert any(report["kernels"].values())


@pytest.mark.parametrize(
    ("backend", "words"), [("triton", "makes 0"), ("trition", "mean 'triton'")]
)
def test_a_misspelt_back_end_is_named(backend, words, tmp_path):
    (tmp_path / "adapter.py").write_text(
        "import sys, unittest.mock\n"
        "sys.modules['torch'] = unittest.mock.Mock()\n"
        "from quantcheck._adapters._sessions import chosen_backend\n"
        "assert chosen_backend(lambda: ['auto', 'triton']) == 'triton'\n"
    )
    options = ["--impl", "adapter.py", "--set", f"backend={backend}"]
    assert words in quantcheck("run", *options, status=2, env=THIS_PYTHON).stderr


@pytest.mark.parametrize("engine", WHOLE_ENGINES)
def test_the_back_ends_are_the_engines_own(engine):
    result = quantcheck("run", *installed(engine), "--set", "backend=trition", status=2)
    assert "mean 'triton'" in result.stderr

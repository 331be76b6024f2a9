"""Implementations in Python: the manual's example, both kinds of tensor, and what can go wrong."""

import re
import shutil
import textwrap
import unittest
from pathlib import Path

import pytest
from support import BUILD, SOURCE, failures, quantcheck, quantcheck_json

pytest.importorskip("numpy")

ACTIVATION = """
import numpy as np
import quantcheck

implementation = quantcheck.Implementation(
    {"dtypes": ["float32", "float16"], "row_strides": "input output"}, tensors="numpy"
)

@implementation.operation("moe.activation")
def activation(call):
    gate, up = np.split(call["input"].astype(np.float64), 2, axis=1)
    result = (gate / (1 + np.exp(-gate)) * up).astype(call["input"].dtype)
"""

pytestmark = pytest.mark.usefixtures("this_python")


@pytest.fixture
def ending_with(tmp_path):
    def write(ending):
        (tmp_path / "mine.py").write_text(ACTIVATION + textwrap.indent(ending, "    "))
        return ["run", "--impl", "mine.py", "--suite", "moe.activation", "--seed", 1]

    return write


@pytest.mark.parametrize(
    "ending", ["return result", "return {'output': result}", "call['output'][...] = result"]
)
def test_outputs_may_be_returned_or_filled(ending_with, ending):
    assert quantcheck_json(*ending_with(ending))["passed"] >= 12


@pytest.mark.parametrize(
    ("ending", "kind", "words"),
    [
        ("return 1 / 0", "error", 'mine.py", line 13, in activation'),
        ("raise quantcheck.Refusal('not today')", "refused", "not today"),
        (
            "return result.astype(np.float64)",
            "error",
            "as float64 [1, 32], and it should be float32",
        ),
        ("return result[0]", "error", "as float32 [32], and it should be float32 [1, 32]"),
        ("call['nope']", "error", "the call has no nope; it has: "),
        ("pass", "unwritten-output", "32 of 32"),
        ("call['input'][0, 0] = 7; return result", "input-changed", "[0, 0]"),
        ("import os; print('dying'); os.abort()", "crash", "dying"),
        ("return -result", "wrong-values", "elements of output are wrong"),
    ],
)
def test_failures_are_told_apart(ending_with, ending, kind, words):
    (failure,) = failures(quantcheck_json(*ending_with(ending), status=1))
    assert failure["kind"] == kind
    assert words in failure["message"]
    assert "_worker.py" not in failure["message"]


def test_rows_really_are_padded_in_some_cases(ending_with):
    ending = "assert call['input'].flags.c_contiguous\nreturn result"
    (failure,) = failures(quantcheck_json(*ending_with(ending), status=1))
    assert failure["params"]["tokens"] == 2


def test_a_hook_is_off_unless_selected(ending_with):
    run = ending_with("return result * (2 if quantcheck.mutant('rdna3-moe-n-first-layout') else 1)")
    quantcheck(*run)
    quantcheck(*run, "--mutant", "rdna3-moe-n-first-layout", status=1)


def test_the_file_is_imported_once(ending_with, tmp_path):
    run = ending_with("return result")
    with (tmp_path / "mine.py").open("a") as file:
        file.write("\nopen('imports', 'a').write('x')\n")
    quantcheck(*run)
    assert (tmp_path / "imports").read_text() == "x"


@pytest.mark.parametrize(
    ("source", "status", "words"),
    [
        ("import no_such_engine", 2, "No module named 'no_such_engine'"),
        ("def broken(:", 2, "SyntaxError"),
        ("", 2, "makes 0 quantcheck.Implementation objects"),
        ("import quantcheck; raise quantcheck.Unavailable('no card')", 77, "no card"),
    ],
)
def test_a_file_that_cannot_start_is_never_red(tmp_path, source, status, words):
    (tmp_path / "mine.py").write_text(source)
    assert words in quantcheck("run", "--impl", "mine.py", status=status).stderr


def test_a_checkout_after_the_at_sign_is_imported_from(ending_with, tmp_path):
    ending_with("import engine; return result * engine.FACTOR")
    for checkout, factor, status in (("good", 1, 0), ("bad", 2, 1)):
        (tmp_path / checkout).mkdir()
        (tmp_path / checkout / "engine.py").write_text(f"FACTOR = {factor}")
        quantcheck("run", "--impl", f"mine.py@{checkout}", status=status)
    assert "gone: is not a folder" in quantcheck("run", "--impl", "mine.py@gone", status=2).stderr


@pytest.mark.parametrize(
    ("setting", "words"), [("tlie=8", "no option 'tlie'.*mean 'tile'"), ("tile=", "not 'tile='")]
)
def test_a_slip_in_an_option_is_an_error(ending_with, tmp_path, setting, words):
    run = ending_with("return result\n")
    with (tmp_path / "mine.py").open("a") as file:
        file.write("quantcheck.option('tile', '16')")
    quantcheck(*run, "--set", "tile=8")
    assert re.search(words, quantcheck(*run, "--set", setting, status=2).stderr)


def test_an_empty_name_of_a_python_is_an_error(ending_with):
    result = quantcheck(*ending_with("return result"), status=2, env={"QUANTCHECK_PYTHON": ""})
    assert "QUANTCHECK_PYTHON is empty" in result.stderr


@pytest.fixture
def check(monkeypatch):
    monkeypatch.syspath_prepend(BUILD / "lib/quantcheck/python")
    monkeypatch.setenv("PATH", str(BUILD / "bin"), prepend=":")
    from quantcheck import check

    return check


def test_one_call_runs_a_suite_from_pytest(ending_with, check):
    ending_with("return result")
    check("mine.py", suite="moe")
    with pytest.raises(RuntimeError, match="no tier"):
        check("mine.py", "--tier", "nope")
    ending_with("return -result")
    with pytest.raises(AssertionError, match=r"FAILED moe\.activation"):
        check("mine.py", suite="moe")


@pytest.mark.parametrize(("arguments", "jobs"), [([], "--jobs 1"), (["--jobs=3"], "--jobs=3")])
def test_a_check_under_xdist_takes_one_core_unless_told(
    check, monkeypatch, capsys, arguments, jobs
):
    Path("quantcheck").symlink_to(shutil.which("echo"))
    monkeypatch.setenv("PATH", str(Path.cwd()))
    monkeypatch.setenv("PYTEST_XDIST_WORKER", "gw0")
    check("mine.py", *arguments)
    assert capsys.readouterr().out.strip() == f"run --impl mine.py {jobs}"


def test_a_check_of_nothing_fails_unless_a_skip_is_allowed(ending_with, check):
    ending_with("return result")
    with pytest.raises((AssertionError, unittest.SkipTest), match="not offered") as raised:
        check("mine.py", suite="moe.reduce")
    assert raised.type is AssertionError
    with pytest.raises(unittest.SkipTest, match="not offered"):
        check("mine.py", suite="moe.reduce", allow_skip=True)
    ending_with("return -result")
    with pytest.raises(AssertionError, match="FAILED"):
        check("mine.py", suite="moe", allow_skip=True)


@pytest.mark.parametrize(
    ("implementation", "suite", "empty"),
    [("", "moe.reduce", "implementation"), ("builtin", "", "suite"), ("builtin", [], "suite")],
)
def test_an_empty_argument_of_check_is_an_error(check, implementation, suite, empty):
    with pytest.raises(RuntimeError, match=f"{empty} is empty"):
        check(implementation, "--cases", 1, suite=suite)


def test_the_manuals_pytorch_example_passes_under_the_default_preset():
    pytest.importorskip("torch")
    report = quantcheck_json("run", "--impl", SOURCE / "docs/examples/torch_moe.py", "--seed", 1)
    passed = {checked["id"] for checked in report["properties"] if checked["passed"]}
    assert passed >= {"moe.whole_path", "moe.probes", "moe.undeclared"}

"""`init`: its templates pass until their marked lines are wrong, and it replaces nothing."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from support import COMMAND, capped, failures, quantcheck, quantcheck_json

# For each template, a piece of its marked line and a mistake in that.
MISTAKES = {
    ("linear.apply", "python"): ('call.get("bias")', "None"),
    ("linear.apply", "c"): ("token = 0", "token = 1"),
    ("moe.experts", "python"): ('call["hidden_states"]', '-call["hidden_states"]'),
    ("moe.experts", "c"): ("token = 0", "token = 1"),
    ("moe.route", "python"): ("softmax(dim=1)", "sigmoid()"),
    ("moe.route", "c"): ("renormalize)", "!renormalize)"),
    ("moe.activation", "python"): ("silu(gate) * up", "silu(up) * gate"),
    ("moe.activation", "c"): ("y->shape[0]", "y->shape[0] - 1"),
    ("moe.reduce", "python"): (".sum(", ".mean("),
    ("moe.reduce", "c"): ("top_k, x", "1 + 0 * top_k, x"),
    ("quantize.activations", "python"): ('call["input"]', 'call["input"].abs()'),
    ("quantize.activations", "c"): ("x->shape[1]", "x->shape[1] - 1"),
    ("quantize.weights", "python"): ('call["input"]', '-call["input"]'),
    ("fp8.rms_quant", "python"): ('call["input"]', '-call["input"]'),
    ("fp8.gemm", "python"): ("x @", "x.bfloat16().float() @"),
    ("fp8.gemm", "c"): ("y->shape[0]", "y->shape[0] - 1"),
}
# Other tests run these two through their whole suites, which takes long.
NARROWED = {"linear.apply": "linear.whole_path", "moe.experts": "moe.whole_path"}


def checked(written, *options, status=0):
    """Follows the commands that `init` printed."""
    *builds, run = written["commands"]
    for build in builds:
        subprocess.run(f"{build} -std=c11 -Wall -Wextra -Werror", shell=True, check=True)
    return quantcheck_json(*shlex.split(run)[1:], *options, status=status)


@pytest.mark.usefixtures("this_python")
@pytest.mark.parametrize(("operation", "language"), MISTAKES)
def test_a_template_passes_until_its_marked_line_is_wrong(operation, language):
    if language == "python":
        pytest.importorskip("torch")
    written = quantcheck_json("init", operation, "--language", language)
    main = ["--suite", NARROWED.get(operation, operation)]
    assert checked(written, *(main if operation in NARROWED else []))["passed"] > 0

    lines = Path(written["out"]).read_text().splitlines(keepends=True)
    right, wrong = MISTAKES[operation, language]
    marked = lines[written["line"] - 1]
    assert "Call your kernel here" in marked and right in marked
    lines[written["line"] - 1] = marked.replace(right, wrong)
    Path(written["out"]).write_text("".join(lines))
    assert failures(checked(written, *main, status=1))[0]["operation"] == operation


@pytest.mark.parametrize("language", ["python", "c"])
def test_another_operation_is_answered_with_those_that_have_templates(language):
    message = quantcheck("init", "moe.load", "--language", language, status=2).stderr
    named = message.partition("there are: ")[2].strip().split(", ")
    assert named == [operation for operation, each in MISTAKES if each == language]
    assert not os.listdir()


def test_with_no_arguments_it_writes_a_linear_layer_in_python():
    printed = quantcheck("init").stdout
    assert printed.endswith("\n  quantcheck run --impl my_kernel.py\n")
    assert '"linear.apply"' in Path("my_kernel.py").read_text()


@pytest.mark.parametrize("name", ["it's $(here).c", "-k.c"])
def test_a_shell_can_follow_the_printed_commands(name):
    printed = quantcheck("init", "moe.reduce", f"--out={name}").stdout
    script = " && ".join(re.findall(r"^  (.*)", printed, re.M)) + " --suite moe.reduce --seed 1"
    path = f"{COMMAND.parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(script, shell=True, env=os.environ | {"PATH": path}, check=True)


def test_nothing_is_replaced_or_written_through():
    Path("mine.py").write_text("mine")
    Path("dangling.py").symlink_to("elsewhere.py")
    Path("folder.py").mkdir()
    for name in os.listdir():
        assert f"{name}: exists" in quantcheck("init", "--out", name, status=2).stderr
    assert Path("mine.py").read_text() == "mine"
    assert not Path("elsewhere.py").exists()


def test_the_printed_command_builds_over_no_library():
    Path("my_kernel.so").write_text("mine")
    assert "my_kernel.so" in quantcheck("init", "--language", "c", status=2).stderr
    assert os.listdir() == ["my_kernel.so"]


def test_a_full_disk_leaves_no_half_of_a_file():
    result = capped("init", file_bytes=100)
    assert (result.returncode, os.listdir()) == (2, [])
    assert "cannot be written" in result.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--language rust", "there is no language 'rust'"),
        ("--out kernel.txt", "should end in .py or .c"),
        ("--out kernel.py --language c", "should end in .c"),
        ("--out absent/kernel.py", "cannot be written"),
    ],
)
def test_a_slip_is_named(options, words):
    assert words in quantcheck("init", *options.split(), status=2).stderr

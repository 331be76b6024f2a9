"""What the command says to a mistyped name, and to options that cannot apply."""

from pathlib import Path

import pytest
from interrupting import interrupted
from reader_files import write_project
from support import COMMAND, quantcheck, quantcheck_json

BUG = "gptq-v2-read-as-v1"


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        ("rnu --suite moe", "run"),
        ("run --sede 1", "--seed"),
        ("run --shapes_from=config.json", "--shapes-from"),
        ("generate --layuot awq --out model", "--layout"),
        ("run --suite meo", "moe"),
        ("run --suite moe.wholepath", "moe.whole_path"),
        ("run --suite token_order", "linear.token_order or moe.token_order"),
        ("run --tier Standrad", "standard"),
        ("run --numerics splitk", "split-k"),
        ("run --impl vlm@./venv", "vllm"),
        ("repro --red builtni --green builtin", "builtin"),
        ("run --mutant gptq-v2-read", BUG),
        ("repro gptq-v2-read-as-v2", BUG),
        ("repro --all --suite meo", "moe"),
        ("mutate gptq-v2-raed-as-v1", BUG),
        ("generate --layout gguf-q4k --out model", "gguf-q4_k"),
        ("generate --layout gptq-v --out model", "gptq-v1 or gptq-v2"),
        ("generate --layout awq --exclude glob --out model", "globs"),
        ("generate --layout awq --family qwen3-moe --out model", "qwen3_moe"),
        ("list bug", "bugs"),
    ],
)
def test_a_mistyped_name_gets_a_suggestion(arguments, meant):
    assert f"; did you mean {meant}?\n" in quantcheck(*arguments.split(), status=2).stderr


def test_a_name_like_no_other_gets_a_short_list():
    assert "there are: quick, standard," in quantcheck("run", "--tier", "xyz", status=2).stderr
    message = quantcheck("run", "--mutant", "xyz", status=2).stderr
    assert message.endswith(" more)\n") and len(message) < 1000


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (f"repro {BUG} --tier standard", "stored witnesses"),
        (f"repro {BUG} --suite kquant", "no test of the selected suites"),
        ("repro --red builtin --green builtin --impl builtin", "take the place of --impl"),
        ("calibrate --numerics float32", "no option '--numerics'"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(arguments, words):
    assert words in quantcheck(*arguments.split(), status=2).stderr


def test_a_suite_narrows_repro():
    bugs = quantcheck_json("repro", "--all", "--suite", "moe.reduce")["bugs"]
    assert {test["property"] for bug in bugs for test in bug["tests"]} == {"moe.reduce"}


def test_merge_explains_a_report_of_mutate():
    quantcheck("mutate", BUG, "--cases", 1, "--report", "out", status=(0, 1))
    assert "is a report of `mutate`" in quantcheck("merge", "out", status=2).stderr


@pytest.mark.parametrize(("tier", "selected"), [("standard", False), ("comprehensive", True)])
def test_large_is_selected_only_in_the_tiers_that_have_it(tier, selected):
    options = ["--tier", tier, "--cases", 1, "--seed", 1, "--shard", "1/1000"]
    report = quantcheck_json("run", *options, status=(0, 77))
    assert ("large.moe" in [checked["id"] for checked in report["properties"]]) == selected


def test_a_timeout_applies_to_source_mutants():
    """Left to itself, `mutate` waits at least 5 seconds, and says so in its reason."""
    write_project()
    kernel = Path("src/kernels/silu.h")
    kernel.write_text(kernel.read_text().replace("  for (", "  while (0) {}\n  for ("))
    options = ["--file", kernel, "--build", "./build.sh", "--impl", "./plugin.so", "--work", "work"]
    report = quantcheck_json("mutate", "--source", *options, "--timeout", 2.5)
    (hung,) = [mutant for mutant in report["mutants"] if mutant["status"] == "timed-out"]
    assert "2.5" in hung["reason"]


def test_an_interrupted_repro_leaves_nothing_behind(tmp_path):
    command = [COMMAND, "repro", "--all", "--verbose"]
    stopped = interrupted(command, "  green", env={"TMPDIR": str(tmp_path)})
    assert "interrupted by SIGINT" in stopped
    assert not list(tmp_path.iterdir())

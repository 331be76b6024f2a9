"""`mutate --source` on a small project outside the tree."""

import json
import signal
import subprocess
from pathlib import Path

import pytest
from support import COMMAND, SOURCE, assert_is_stryker_report, quantcheck, quantcheck_json

GLUE = r"""
#include <quantcheck/plugin.h>
#include "kernel.h"

static qc_status activation(qc_call* call) {
  const qc_tensor* output = call->tensor(call, "output");
  if (output->dtype != QC_FLOAT32) return call->refuse(call, "only float32");
  const int64_t width = output->shape[1];
  const float* input = call->tensor(call, "input")->data;
  for (int64_t row = 0; row < output->shape[0]; ++row)
    silu(input + 2 * row * width, (float*)output->data + row * width, width);
  return QC_OK;
}

qc_status quantcheck_plugin_v1(qc_registry* registry) {
  registry->offer(registry, "moe.activation", activation);
  registry->declare(registry, "dtypes", "float32");
  return QC_OK;
}
"""
KERNEL = """#include <math.h>
static void silu(const float* x, float* y, long width) {
  if (width > 99999) return;
  for (long i = 0; i < width; ++i)
    y[i] = x[i] / (1 + exp(-x[i])) * x[width + i];
}
"""
SILU = "from numpy import exp\ndef silu(gate, up):\n    return gate / (1 + exp(-gate)) * up\n"
PYTHON_GLUE = """
import numpy as np, quantcheck, kernel
{at_start}
implementation = quantcheck.Implementation({{"dtypes": "float32"}}, tensors="numpy")
@implementation.operation("moe.activation")
def activation(call):
    return kernel.silu(*np.split(call["input"].astype(np.float64), 2, axis=1)).astype(np.float32)
"""
BUILD = f"cc -shared -fPIC -I{SOURCE}/kernels-under-test/api glue.c -lm -o plugin.so"
SUITE = ["--suite", "moe.activation"]
OPTIONS = ["mutate", "--source", "--file", "kernel.h", "--impl", "./plugin.so", *SUITE]


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True).stdout


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch, _in_scratch_folder):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("my project").mkdir()
    monkeypatch.chdir("my project")
    Path("glue.c").write_text(GLUE)
    Path("kernel.h").write_text(KERNEL)


def mutate(*options, status=1, build=BUILD):
    return quantcheck_json(*OPTIONS, "--build", build, *options, status=status)


def fates(report):
    return {mutant["id"]: mutant["status"] for mutant in report["mutants"]}


def snapshot():
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in Path().iterdir()}


def test_it_finds_the_untested_line_says_where_and_leaves_the_tree_alone():
    before = snapshot()
    report = mutate("--report", "../out")
    assert snapshot() == before
    lines = {
        status: {mutant["line"] for mutant in report["mutants"] if mutant["status"] == status}
        for status in ("killed", "survived")
    }
    assert lines == {"killed": {4, 5}, "survived": {3}}

    (file,) = json.loads(Path("../out/stryker.json").read_text())["files"].values()
    replaced = set()
    for mutant in file["mutants"]:
        start, end = mutant["location"]["start"], mutant["location"]["end"]
        line = file["source"].splitlines()[start["line"] - 1]
        replaced.add((line[start["column"] - 1 : end["column"] - 1], mutant["replacement"]))
    assert replaced >= {("99999", "100000"), ("return;", "{}"), ("<", "<=")}
    assert_is_stryker_report("../out/stryker.json")


def test_shards_and_jobs_lose_nothing():
    whole = fates(mutate())
    parts = [fates(mutate("--shard", f"{i}/2", "--jobs", 2)) for i in (1, 2)]
    assert parts[0] | parts[1] == whole
    assert len(parts[0]) + len(parts[1]) == len(whole)


def test_since_takes_only_changed_lines():
    git("init")
    git("add", ".")
    git("commit", "-m", "Start")
    assert "nothing to mutate" in mutate("--since", "HEAD", status=77)["error"]
    Path("kernel.h").write_text(KERNEL.replace("width + i", "i + width"))
    assert {mutant["line"] for mutant in mutate("--since", "HEAD", status=0)["mutants"]} == {5}
    assert "no-such" in mutate("--since", "no-such", status=2)["error"]


def test_it_resumes_after_an_interruption(tmp_path):
    log = tmp_path / "built"
    build = f"echo $QUANTCHECK_SOURCE_MUTANT >>{log}; sleep 0.2; {BUILD}"
    with subprocess.Popen([COMMAND, *OPTIONS, "--build", build], stdout=subprocess.PIPE) as first:
        finished = next(line for line in first.stdout if b"2/" in line[:6]).split()[1].decode()
        first.send_signal(signal.SIGINT)
        first.communicate()
    assert first.returncode == -signal.SIGINT

    assert fates(mutate(build=build)) == fates(mutate())
    assert log.read_text().split().count(finished) == 1
    mutate(finished, build=build)
    assert log.read_text().split().count(finished) == 2


def write_plan(equivalent=()):
    plan = {
        "format": "quantcheck-mutation-plan",
        "version": 1,
        "build": BUILD,
        "impl": "./plugin.so",
        "outputs": ["plugin.so"],
        "targets": [{"files": ["*.h"], "checks": [{"suites": ["moe.activation"]}]}],
        "equivalent": list(equivalent),
    }
    Path("plan.json").write_text(json.dumps(plan))
    return "plan.json"


def test_a_plan_sets_equivalent_mutants_aside():
    Path("kernel.h").write_text(KERNEL + "enum { kUnused = 7 };\n")
    survivors = [mutant for mutant in mutate()["mutants"] if mutant["status"] == "survived"]
    plan = write_plan(
        {"id": mutant["id"], "reason": "no row is that wide"}
        for mutant in survivors
        if mutant["line"] == 3
    )
    report = quantcheck_json("mutate", "--source", "--plan", plan)
    assert (report["survived"], report["equivalent"]) == (0, len(survivors))
    assert report["mutants"][-1]["reason"] == "it compiles to the same code"


def test_no_percentage_is_given_of_no_mutants():
    Path("kernel.h").write_text(KERNEL + "enum { kUnused = 7 };\n")
    equivalent = mutate()["mutants"][-1]["id"]
    printed = quantcheck("mutate", "--source", "--plan", write_plan(), equivalent).stdout
    assert "Caught 0 of 0; with the equivalent ones included, 0 of 1 (0.0%)" in printed


def test_crashes_hangs_and_compile_errors_are_counted_apart():
    Path("kernel.h").write_text(
        KERNEL.replace("if (width > 99999) return;", "while (false); if (!x) __builtin_trap();")
        + '_Static_assert(1, ""); typedef char fits[1 == 1 ? 1 : -1];\n'
        + "#include <stdbool.h>\n"
    )
    report = mutate(build=BUILD + " -include stdbool.h")
    assert (report["crashed"], report["timed_out"]) == (1, 1)
    assert report["not_compiled"] > 0


@pytest.fixture
def mutate_python(this_python):
    def run(kernel, at_start="", status=0):
        Path("kernel.py").write_text(kernel)
        Path("mine.py").write_text(PYTHON_GLUE.format(at_start=at_start))
        options = ["--file", "kernel.py", "--impl", "mine.py", *SUITE]
        return quantcheck_json("mutate", "--source", *options, status=status)

    return run


def test_python_needs_no_build_and_runs_only_in_a_locked_copy(mutate_python):
    """Or a campaign beside this one could put its mutant under the unmutated run."""
    needs_lock = """
import fcntl, os
try:
    fcntl.flock(open(os.path.dirname(__file__) + ".lock"), fcntl.LOCK_EX | fcntl.LOCK_NB)
    raise RuntimeError("the copy is not locked")
except BlockingIOError:
    pass
"""
    report = mutate_python(SILU, needs_lock)
    assert report["killed"] == len(report["mutants"]) == 4


def test_a_mutant_that_denies_the_device_is_killed(mutate_python):
    no_card = "if not kernel.HAS_CARD: raise quantcheck.Unavailable('no card')"
    report = mutate_python(f"HAS_CARD = True\n{SILU}", no_card)
    assert report["killed"] == len(report["mutants"])
    assert report["mutants"][0]["reason"].endswith("no card")


def test_a_device_that_goes_away_kills_no_mutant(mutate_python):
    only_once = """
import os
if os.path.exists("started"): raise quantcheck.Unavailable("no card")
open("started", "w")
"""
    assert "no card" in mutate_python(SILU, only_once, status=77)["error"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "needs --build"),
        (["--build", "echo no compiler; false"], "no compiler"),
        (["--build", "true"], "no mutant would reach it"),
        (["--build", BUILD, "--file", "absent.c"], "absent.c"),
        (["--build", BUILD, "0123456789"], "0123456789"),
    ],
)
def test_bad_input_is_named(options, cause):
    assert cause in quantcheck(*OPTIONS, *options, status=2).stderr


def test_the_unmutated_build_must_be_green():
    Path("kernel.h").write_text(KERNEL.replace("(1 +", "(2 +"))
    assert "must be green" in quantcheck(*OPTIONS, "--build", BUILD, status=1).stdout

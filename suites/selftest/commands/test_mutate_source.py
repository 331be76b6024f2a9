"""`mutate --source` on a small project outside the tree."""

import json
import signal
import subprocess
import sys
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


def test_it_finds_the_untested_line_and_leaves_the_tree_alone():
    before = snapshot()
    report = mutate("--report", "../out")
    assert snapshot() == before
    lines = {
        status: {mutant["line"] for mutant in report["mutants"] if mutant["status"] == status}
        for status in ("killed", "survived")
    }
    assert lines == {"killed": {4, 5}, "survived": {3}}
    assert_is_stryker_report("../out/stryker.json")


def test_a_location_selects_what_is_replaced():
    mutate("--report", "../out")
    (file,) = json.loads(Path("../out/stryker.json").read_text())["files"].values()
    replaced = set()
    for mutant in file["mutants"]:
        start, end = mutant["location"]["start"], mutant["location"]["end"]
        line = file["source"].splitlines()[start["line"] - 1]
        replaced.add((line[start["column"] - 1 : end["column"] - 1], mutant["replacement"]))
    assert replaced >= {("99999", "100000"), ("return;", "{}"), ("<", "<=")}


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


def test_a_plan_sets_equivalent_mutants_aside():
    Path("kernel.h").write_text(KERNEL + "enum { kUnused = 7 };\n")
    survivors = [mutant for mutant in mutate()["mutants"] if mutant["status"] == "survived"]
    plan = {
        "format": "quantcheck-mutation-plan",
        "version": 1,
        "build": BUILD,
        "impl": "./plugin.so",
        "outputs": ["plugin.so"],
        "targets": [{"files": ["*.h"], "checks": [{"suites": ["moe.activation"]}]}],
        "equivalent": [
            {"id": mutant["id"], "reason": "no row is that wide"}
            for mutant in survivors
            if mutant["line"] == 3
        ],
    }
    Path("plan.json").write_text(json.dumps(plan))
    report = quantcheck_json("mutate", "--source", "--plan", "plan.json")
    assert (report["survived"], report["equivalent"]) == (0, len(survivors))
    assert report["mutants"][-1]["reason"] == "it compiles to the same code"


def test_crashes_hangs_and_compile_errors_are_counted_apart():
    Path("kernel.h").write_text(
        KERNEL.replace("if (width > 99999) return;", "while (false); if (!x) __builtin_trap();")
        + '_Static_assert(1, ""); typedef char fits[1 == 1 ? 1 : -1];\n'
        + "#include <stdbool.h>\n"
    )
    report = mutate(build=BUILD + " -include stdbool.h")
    assert (report["crashed"], report["timed_out"]) == (1, 1)
    assert report["not_compiled"] > 0


def test_python_needs_no_build(monkeypatch):
    monkeypatch.setenv("QUANTCHECK_PYTHON", sys.executable)
    Path("kernel.py").write_text(
        "from numpy import exp\ndef silu(gate, up):\n    return gate / (1 + exp(-gate)) * up\n"
    )
    Path("mine.py").write_text("""
import numpy as np, quantcheck, kernel
implementation = quantcheck.Implementation({"dtypes": "float32"}, tensors="numpy")

@implementation.operation("moe.activation")
def activation(call):
    return kernel.silu(*np.split(call["input"].astype(np.float64), 2, axis=1)).astype(np.float32)
""")
    report = quantcheck_json(
        "mutate", "--source", "--file", "kernel.py", "--impl", "mine.py", *SUITE
    )
    assert report["killed"] == len(report["mutants"]) == 4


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

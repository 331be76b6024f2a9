"""`mutate` on known bugs: ours, and those of a project outside the tree."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from support import BUILD, SOURCE, assert_is_stryker_report, quantcheck, quantcheck_json

PLUGIN = r"""
#include <cmath>
#include <quantcheck/mutation.hpp>
#include <quantcheck/plugin.h>

static qc_status activation(qc_call* call) {
  const qc_tensor* output = call->tensor(call, "output");
  if (output->dtype != QC_FLOAT32) return call->refuse(call, "only float32");
  const auto* input = static_cast<const float*>(call->tensor(call, "input")->data);
  const int64_t width = output->shape[1];
  for (int64_t i = 0; i < output->shape[0] * width; ++i) {
    double gate = input[i / width * 2 * width + i % width];
    double up = input[(i / width * 2 + 1) * width + i % width];
    if (QC_MUTANT("swapped")) std::swap(gate, up);
    QC_UNLESS_BUG("harmless") up += 0;
    if (width < 0 && QC_MUTANT("unreached")) up = 0;
    static_cast<float*>(output->data)[i] = SIGN gate / (1 + std::exp(-gate)) * up;
  }
  return QC_OK;
}

qc_status quantcheck_plugin_v1(qc_registry* registry) {
  registry->offer(registry, "moe.activation", activation);
  registry->declare(registry, "dtypes", "float32");
  return QC_OK;
}
"""
EXAMPLE = json.loads((SOURCE / "golden/bugs/rdna3-moe-n-first-layout.json").read_text())
WITNESS = {**EXAMPLE["red"][1]["witness"], "dtype": "float32"}


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "plugin.cpp").write_text(PLUGIN)
    flags = ["-std=c++17", "-shared", "-fPIC", "-DQUANTCHECK_HOOKS"]
    for name, sign in (("right", "+"), ("wrong", "-")):
        include = f"-I{SOURCE}/kernels-under-test/api"
        command = ["c++", *flags, include, f"-DSIGN={sign}", "plugin.cpp", "-o", f"{name}.so"]
        subprocess.run(command, check=True, cwd=folder)
    return folder


def record(bug, *tests):
    red = [
        {"property": test, "kind": kind, "witness": WITNESS}
        for test, kind in tests or [("moe.activation", "wrong-values")]
    ]
    Path("bugs").mkdir(exist_ok=True)
    Path(f"bugs/{bug}.json").write_text(json.dumps({**EXAMPLE, "id": bug, "red": red}))


def mutate(implementation, *options, status):
    arguments = ["--impl", implementation, "--bugs", "bugs", *options]
    return quantcheck_json("mutate", *arguments, status=status)["mutation"]


def test_a_survivor_is_told_from_a_hook_that_is_never_reached(libraries):
    for bug in ("swapped", "harmless", "unreached"):
        record(bug)
    matrix = mutate(libraries / "right.so", "--report", "out", status=1)
    assert {bug["id"]: bug["status"] for bug in matrix["bugs"]} == {
        "swapped": "killed",
        "harmless": "survived",
        "unreached": "not-reached",
    }
    assert len(matrix["problems"]) == 2
    assert mutate(libraries / "right.so", "swapped", status=0)["problems"] == []
    assert Path("out/report.html").exists()
    assert_is_stryker_report("out/stryker.json")


def test_a_hook_needs_a_record(libraries):
    record("swapped")
    assert mutate(libraries / "right.so", status=1)["problems"] == [
        "the hook harmless has no record"
    ]


@pytest.mark.parametrize(
    "red",
    [
        [("moe.activation", "wrong-values"), ("moe.reduce", "wrong-values")],
        [("moe.activation", "refused")],
    ],
)
def test_every_named_test_must_fail_as_recorded(libraries, red):
    record("harmless")
    record("swapped", *red)
    (bug,) = mutate(libraries / "right.so", "swapped", status=1)["bugs"]
    assert bug["cells"][red[-1][0]] == "missed"


def test_the_unmutated_run_must_be_green(libraries):
    record("swapped")
    matrix = mutate(libraries / "wrong.so", status=1)
    assert matrix["bugs"] == []
    assert "must be green" in matrix["problems"][0]


def test_run_and_repro_take_the_records_too(libraries):
    record("swapped")
    options = ["--impl", libraries / "right.so", "--bugs", "bugs"]
    quantcheck("run", *options, "--mutant", "swapped", status=1)
    assert quantcheck_json("repro", "--all", *options)["reproduced"] == 1
    assert "no test" in quantcheck("mutate", "swapped", *options, "--suite", "fp8", status=2).stderr
    assert "--bugs" in quantcheck("mutate", *options[:2], status=2).stderr


@pytest.mark.usefixtures("this_python")
def test_python_has_hooks():
    Path("mine.py").write_text("""
import numpy as np, quantcheck
implementation = quantcheck.Implementation({"dtypes": "float32"}, tensors="numpy")

@implementation.operation("moe.activation")
def activation(call):
    gate, up = np.split(call["input"].astype(np.float64), 2, axis=1)
    if quantcheck.mutant("swapped"):
        gate, up = up, gate
    quantcheck.mutant("harmless")
    return (gate / (1 + np.exp(-gate)) * up).astype(np.float32)
""")
    record("swapped")
    record("harmless")
    bugs = mutate("mine.py", "--suite", "moe.activation", status=1)["bugs"]
    assert [bug["status"] for bug in bugs] == ["survived", "killed"]


def test_one_of_our_tests_that_kills_nothing_fails_the_gate(tmp_path):
    for folder in ("bin", "lib"):
        shutil.copytree(BUILD / folder, tmp_path / folder, symlinks=True)
    bugs = tmp_path / "share/quantcheck/bugs"
    bugs.mkdir(parents=True)
    shutil.copy(SOURCE / "golden/bugs/rdna3-moe-n-first-layout.json", bugs)
    tests = ["--suite", "moe.processing", "--suite", "moe.route", "--cases", "6"]
    result = subprocess.run(
        ["bin/quantcheck", "mutate", *tests], capture_output=True, text=True, check=False
    )
    assert result.returncode == 1
    assert "moe.route kills no bug" in result.stdout
    assert "moe.processing kills no bug" not in result.stdout


def test_a_test_whose_first_cases_kill_nothing_gets_all_of_them():
    """At this seed, the first three cases of quantize.fences show no known bug."""
    printed = quantcheck("mutate", "--suite", "quantize", "--seed", 808028998).stdout
    assert "quantize.fences" in printed
    assert "kills no bug" not in printed

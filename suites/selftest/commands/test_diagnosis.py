"""Where a wrong output is wrong, and why: for a kernel that is not ours, and for the known bugs."""

import subprocess
import sys
from pathlib import Path

import pytest
from c_examples import LINEAR, compiled
from support import SOURCE, failures, quantcheck, quantcheck_json, replay_line

pytest.importorskip("numpy")

LAYER = """
import itertools
import numpy as np
import quantcheck

implementation = quantcheck.Implementation(
    {"moe.layouts": "compressed-tensors-int4", "dtypes": "float16", "numerics": "float32"},
    tensors="numpy",
)
launches = itertools.count()

def weights(call, name):
    packed, scales = call[f"{name}.weight_packed"], call[f"{name}.weight_scale"]
    shifts = np.arange(0, 32, 4)
    codes = (packed[..., None] >> shifts).reshape(*packed.shape[:2], -1) & 15
    return (codes - 8) * scales.astype(float).repeat(call["group_size"], axis=2)

def product(w, x):
    return w @ x

@implementation.operation("moe.experts")
def experts(call):
    call.refuse_unless(layout="compressed-tensors-int4", symmetric=True, act_order=False)
    gate, up, down = (weights(call, name) for name in ("gate_proj", "up_proj", "down_proj"))
    x = call["hidden_states"].astype(float)
    y = np.zeros_like(x)
    for (token, choice), expert in np.ndenumerate(call["topk_ids"]):
        g = product(gate[expert], x[token])
        h = g * (1 + np.tanh(g / 2)) / 2 * product(up[expert], x[token])
        y[token] += call["topk_weights"][token, choice] * product(down[expert], h)
    return y.astype(np.float16)
"""
WRITES_0X80 = """
#include <quantcheck/plugin.h>
#include <string.h>

static qc_status quantize(qc_call* call) {
  const qc_tensor* codes = call->tensor(call, "codes");
  memset(codes->data, 0x80, SHARE * codes->shape[0] * codes->shape[1]);
  memset(call->tensor(call, "scales")->data, 0, codes->shape[0] * sizeof(float));
  return QC_OK;
}

qc_status quantcheck_plugin_v1(qc_registry* registry) {
  registry->offer(registry, "quantize.activations", quantize);
  registry->declare(registry, "quantize.formats", "fp8fnuz-token");
  return QC_OK;
}
"""
RESULT = "return y.astype"

pytestmark = pytest.mark.usefixtures("this_python")


def run_with(right, wrong):
    assert right in LAYER
    Path("layer.py").write_text(LAYER.replace(right, wrong))
    return ["run", "--impl", "layer.py", "--suite", "moe.whole_path", "--seed", 1]


def failure_with(right, wrong):
    found = failures(quantcheck_json(*run_with(right, wrong), status=1))
    return next(failure for failure in found if failure["kind"] == "wrong-values")


def test_the_layer_is_right_as_it_stands():
    assert quantcheck_json(*run_with("", ""))["passed"] > 0


@pytest.mark.parametrize(
    ("right", "wrong", "kind", "words"),
    [
        ("(codes - 8)", "((codes ^ 8) - 8)", "packed-layout", "read as signed"),
        ("(codes - 8)", "codes", "zero-point", "no zero point is subtracted"),
        (
            "scales.astype",
            "scales.reshape(len(scales), -1, scales.shape[1]).transpose(0, 2, 1).astype",
            "scale-layout-and-strides",
            "read as column-major",
        ),
        ("w @ x", "w[:, :-1] @ x[:-1]", "uninitialised-and-bounds", "last element of K is left"),
        ("y[token] +=", "y[token] =", "routing", "overwrites"),
        ("[token, choice] *", "[token, 0] *", "routing", "first router weight"),
        (
            "np.tanh(g / 2)",
            "np.tanh(0.7978845608 * (g + 0.044715 * g**3))",
            "activation-and-epilogue",
            "gelu",
        ),
        ("down[expert], h", "down[expert] * 2, h", "scale-encoding", "twice"),
        (
            "w @ x",
            "np.cumsum(w * x, axis=1, dtype=np.float16)[:, -1].astype(float)",
            "overflow-and-nan",
            "narrower",
        ),
        (RESULT, "return (y * (1 + next(launches) % 7)).astype", "race-and-lifetime", ""),
        (RESULT, "return (y + call['output']).astype", "uninitialised-and-bounds", "not cleared"),
    ],
)
def test_faults_that_no_record_has_are_named(right, wrong, kind, words):
    cause = failure_with(right, wrong)["cause"]
    assert cause["kind"] == kind
    assert words in cause["words"]


@pytest.mark.parametrize(
    ("fault", "where"),
    [
        ("y[:, 1::2] += 1", "only in the odd channels"),
        ("y[:, 1::2] = 0", "only in the odd channels; every wrong element is zero"),
    ],
)
def test_a_fault_that_no_mistake_reproduces_has_a_place_and_no_cause(fault, where):
    failure = failure_with(RESULT, f"{fault}\n    {RESULT}")
    assert failure["where"] == where
    assert failure.get("cause") is None
    assert "not known" in quantcheck(*replay_line(failure), status=1).stdout


def test_a_mistake_that_fits_only_the_shrunk_case_is_not_named():
    # With one token this is "the router weights are not applied", and with more it is not.
    failure = failure_with('call["topk_weights"][token, choice] *', "(1 + len(x) // 2 * y[0, 0]) *")
    assert failure["params"]["tokens"] == 1
    assert failure.get("cause") is None


@pytest.mark.parametrize(("share", "kind"), [("1", "wrong-values"), ("0", "unwritten-output")])
def test_a_nan_that_is_written_in_fnuz_is_no_unwritten_output(share, kind):
    options = ["--impl", compiled(WRITES_0X80, ("SHARE", share)), "--suite", "quantize.activations"]
    found = failures(quantcheck_json("run", *options, status=1))
    assert [failure["kind"] for failure in found] == [kind]


@pytest.mark.parametrize(("least", "is_named"), [("1e30f", True), ("1e-6f", False)])
def test_zeros_mean_that_nothing_ran_unless_only_tiny_scales_give_them(least, is_named):
    scale = "from_bf16(scales[group])"
    flushed = f"({scale} > -{least} && {scale} < {least} ? 0 : {scale})"
    library = compiled(LINEAR, (scale, flushed), ('"asymmetric bias"', '"asymmetric"'))
    options = ["--impl", library, "--suite", "linear.magnitudes", "--seed", 1]
    printed = quantcheck("run", *options, status=1).stdout
    assert ("nothing was computed" in printed) == is_named, printed


def test_the_causes_of_the_known_bugs_are_mostly_right_and_seldom_wrong():
    command = [sys.executable, SOURCE / "ci/bench.d/diagnosis.py", "--witnesses"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr

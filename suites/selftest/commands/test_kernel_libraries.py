"""The adapters of kernel libraries, as far as PyTorch's CPU kernels take them, and `kernel=`."""

import json
from pathlib import Path

import pytest
from support import SOURCE, failures, quantcheck, quantcheck_json

pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("this_python")

# A layer whose cases are divided between two kernels.
TWO_KERNELS = """
import quantcheck
from quantcheck._adapters._kernels import Kernels

implementation = quantcheck.Implementation()
kernels = Kernels(implementation, ["vector", "matrix"])

@implementation.operation("linear.apply")
def apply(call):
    x = call["input"]
    kernels.report(call, "vector" if len(x) == 1 else "matrix", "float")
    weight = (call["codes"].float() - 8) * call["scales"].repeat_interleave(call["group_size"], 1)
    return (x.float() @ weight.T).to(x.dtype)
"""
# One expert whose three products are torch-int4's.
ONE_EXPERT = """
import quantcheck, torch
from quantcheck._adapters.torch_int4 import implementation, apply

implementation.declare("moe.features", "asymmetric")

def codes(words):
    return ((words[..., None] >> torch.arange(0, 32, 4)) & 15).flatten(1)

def product(call, name, x):
    layer = {
        "codes": codes(call[f"{name}.weight_packed"][0]),
        "scales": call[f"{name}.weight_scale"][0],
        "zero_points": codes(call[f"{name}.weight_zero_point"][0].T).T,
    }
    return apply(quantcheck.Call(layer | {"input": x, "bits": 4, "group_size": 32}, None))

@implementation.operation("moe.experts")
def experts(call):
    gate, up = (product(call, name, call["hidden_states"]) for name in ("gate_proj", "up_proj"))
    y = product(call, "down_proj", torch.nn.functional.silu(gate) * up)
    return y * call["topk_weights"].to(y.dtype)
"""


@pytest.fixture(autouse=True)
def _on_the_cpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.mark.parametrize("adapter", ["torch-int4", "torch-fp8"])
def test_pytorch_passes(adapter):
    suites = [f"--suite=linear.{name}" for name in ("whole_path", "probes", "undeclared")]
    report = quantcheck_json("run", "--impl", adapter, *suites)
    assert all(checked["passed"] for checked in report["properties"])
    assert report["kernels"] and all(report["kernels"].values())


def test_a_zero_weight_is_not_zero_under_a_float_zero_point():
    Path("expert.py").write_text(ONE_EXPERT)
    params = {"layout": "compressed-tensors-int4", "bits": 4, "group_size": 32, "block_rows": 1}
    params |= {"symmetric": False, "act_order": False, "dtype": "float16", "experts": 1}
    params |= {"top_k": 1, "hidden": 64, "intermediate": 32, "tokens": 1, "tp": 1, "ep": 1}
    params |= {"data": "gate-probe", "routing": "random", "layer": 0, "files": 1}
    params |= {"stacked": False, "seed": 855899198}
    case = {"format": "quantcheck-case", "version": 1, "property": "moe.probes", "params": params}
    Path("case.json").write_text(json.dumps(case))
    replay = ["replay", "case.json", "--impl", "expert.py"]
    quantcheck(*replay)
    assert "expected 0, got" in quantcheck(*replay, "--numerics", "default", status=1).stdout


def test_a_pinned_kernel_is_judged_only_on_the_cases_that_it_takes():
    Path("two.py").write_text(TWO_KERNELS)
    run = ["run", "--impl", "two.py", "--suite", "linear.probes"]
    both, pinned = quantcheck_json(*run), quantcheck_json(*run, "--set", "kernel=vector")
    assert pinned["kernels"] == {"vector": both["kernels"]["vector"]}
    assert pinned["passed"] == both["kernels"]["vector"] > 0
    assert pinned["skipped"] == both["kernels"]["matrix"] > 0
    assert failures(pinned) == []


def test_a_misspelled_kernel_is_named():
    printed = quantcheck("run", "--impl", "torch-fp8", "--set", "kernel=tenser", status=2).stderr
    assert "it has no kernel 'tenser'" in printed and "Did you mean 'tensor'?" in printed


def test_a_layer_that_gemlite_does_not_implement_is_refused(tmp_path):
    triton = SOURCE / ".cache/triton"
    if not triton.exists():
        pytest.importorskip("triton")
    package = tmp_path / "checkout" / "gemlite"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text(
        "def GemLiteLinear(W_nbits, group_size, *sizes, scaled_activations, **types):\n"
        "    raise NotImplementedError('no groups of 16')"
    )
    (package / "dtypes.py").write_text("import torch\nTORCH_TO_DTYPE = {torch.float16: 1}")
    (package / "core.py").write_text("def get_matmul_type(tokens, bits): return 'GEMM'")
    case = SOURCE / "golden/expected/gemlite/groups-of-16-are-accepted-and-misread.json"
    env = {"PYTHONPATH": str(triton), "TRITON_INTERPRET": "1"}
    result = quantcheck("replay", case, "--impl", "gemlite@checkout", env=env, status=77)
    assert "refused, outside the declaration" in result.stdout

"""A scheme is data: any runs through the same operations, relations and features."""

import shlex
from pathlib import Path

import pytest
from scripted import ENVIRONMENT, scripted
from support import failures, quantcheck, quantcheck_json

RELATIONS = ["moe.token_order", "moe.sharding", "moe.second_launch"]


def checked(name, *options, status=0):
    (result,) = quantcheck_json("run", "--suite", name, *options, status=status)["properties"]
    return result


@pytest.mark.parametrize("name", RELATIONS)
def test_a_relation_meets_each_type_of_activations(name):
    edges = checked(name)["edges"]
    for element in ("float8_e4m3fn", "float8_e4m3fnuz", "float4_e2m1", "integer"):
        assert edges[f"{element} activations"] > 0


@pytest.mark.parametrize("name", RELATIONS)
def test_a_relation_fails_on_a_bug_that_only_fp8_layers_have(name):
    (failure,) = checked(name, "--mutant", "fp8-second-quantization-skipped", status=1)["failures"]
    assert "activations" in failure["params"]


W8A8 = "compressed-tensors-w8a8"


@pytest.mark.parametrize("name", ["moe.whole_path", "loading.linear", "loading.experts"])
def test_w8a8_runs_through_dense_and_moe_layers(name):
    assert sum(cell["passed"] for cell in checked(name)["coverage"] if cell["layout"] == W8A8) > 0


def test_a_w8a8_checkpoint_is_audited_and_judged():
    quantcheck("generate", "--layout", W8A8, "--out", "model")
    assert quantcheck_json("audit", "model")["quantized_modules"] > 0
    result = checked("moe.checkpoint", "--checkpoint", "model")
    assert result["passed"] > 0 and result["declined"] == 0


W8A8_EXPERTS = """
import numpy as np
import quantcheck

declared = {{"moe.layouts": "compressed-tensors-w8a8", "dtypes": "float32", "numerics": "float32"}}
declared["moe.features"] = "channel tensor"
implementation = quantcheck.Implementation(declared, tensors="numpy")

def linear(call, name, expert, x):
    scale = np.maximum(np.abs(x).max(), np.float32(1e-10)) / np.float32(127)
    codes = {codes}
    sums = call[f"{{name}}.weight"][expert].astype(np.float64) @ codes
    return (sums * scale * call[f"{{name}}.weight_scale"][expert].ravel()).astype(np.float32)

@implementation.operation("moe.experts")
def experts(call):
    call.refuse_unless(layout="compressed-tensors-w8a8")
    output = np.zeros_like(call["hidden_states"])
    for (token, choice), expert in np.ndenumerate(call["topk_ids"]):
        x = call["hidden_states"][token]
        gate, up = linear(call, "gate_proj", expert, x), linear(call, "up_proj", expert, x)
        inner = gate / (1 + np.exp(-gate)) * up
        down = linear(call, "down_proj", expert, inner)
        output[token] += call["topk_weights"][token, choice] * down
    return output
"""


@pytest.mark.parametrize(
    ("codes", "status"), [("np.rint(x / scale)", 0), ("np.trunc(x / scale)", 1), ("x / scale", 1)]
)
def test_int8_activations_are_judged(codes, status):
    Path("w8a8.py").write_text(W8A8_EXPERTS.format(codes=codes))
    options = ["--impl", "w8a8.py", "--suite", "moe.whole_path"]
    quantcheck("run", *options, status=status, env=ENVIRONMENT)


def test_a_layout_whose_every_scheme_needs_a_feature_names_one():
    Path("w8a8.py").write_text(W8A8_EXPERTS.format(codes="0").replace("channel tensor", "stacked"))
    options = ["--impl", "w8a8.py", "--suite", "moe.whole_path"]
    text = quantcheck("run", *options, status=77, env=ENVIRONMENT).stdout
    assert f"{W8A8} with channel would be one" in text


FP8_GELU = (
    "layout=fp8-block bits=8 group_size=128 block_rows=128 symmetric=true act_order=false "
    "activations=fp8-group128 dtype=bfloat16 experts=2 top_k=2 hidden=128 intermediate=128 "
    "tokens=3 tp=1 ep=1 data=dense routing=random layer=0 files=1 extra=gelu seed=5"
)


def test_fp8_experts_with_gelu():
    assert checked("moe.extras")["edges"]["gelu, quantized"] > 0
    assert checked("moe.extras", "--case", FP8_GELU)["passed"] == 1
    checked(
        "moe.extras", "--case", FP8_GELU, "--mutant", "quantized-moe-hardcodes-swiglu", status=1
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [("load", "moe.load"), ("forward", "moe.forward"), ("weights", "moe.weights")],
)
def test_an_old_operation_is_an_error_that_gives_the_new_one(old, new):
    arguments = scripted("pass", f"implementation.operation('fp8.moe_{old}')(print)")
    message = quantcheck(*arguments, status=2, env=ENVIRONMENT).stderr
    assert f"fp8.moe_{old} is now {new};" in message


@pytest.mark.parametrize(
    ("name", "bug"),
    [
        ("moe.route", "routed-scaling-inside-renormalize"),
        ("loading.exclusion", "layer-1-matches-layer-10"),
        ("fp8.moe", "fp8-clamp-missing"),
    ],
)
def test_a_printed_case_can_be_run(name, bug):
    options = ["run", "--suite", name, "--mutant", bug]
    printed = quantcheck(*options, status=1).stdout
    first = failures(quantcheck_json(*options, status=1))[0]
    assert f"  case    {first['case']}\n" in printed
    assert {word.split("=")[0] for word in shlex.split(first["case"])} == set(first["params"])

    (again,) = failures(quantcheck_json(*options, "--case", first["case"], status=1))
    assert (again["params"], again["message"]) == (first["params"], first["message"])
    assert checked(name, "--case", first["case"])["passed"] == 1


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (FP8_GELU.replace("tokens", "tokns"), "did you mean tokens?"),
        (FP8_GELU.replace(" seed=5", ""), "the case has no seed"),
        (FP8_GELU + " tokens=4", "tokens twice"),
        ("tokens 3", "KEY=VALUE"),
    ],
)
def test_a_slip_in_a_case(case, words):
    assert words in quantcheck("run", "--suite", "moe.extras", "--case", case, status=2).stderr


def test_a_case_needs_its_property():
    message = quantcheck("run", "--suite", "moe", "--case", FP8_GELU, status=2).stderr
    assert "--case needs --suite with one property" in message

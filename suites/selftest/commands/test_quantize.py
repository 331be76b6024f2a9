"""The quantize suite: on the built-in's variants, on independent quantizers, and on wrong ones."""

import json
from pathlib import Path

import pytest
from support import SOURCE, failures, quantcheck, quantcheck_json, witness_case

PEERS = Path(__file__).with_name("peer_quantizers.py")

pytestmark = pytest.mark.usefixtures("this_python")


def passed(report):
    return {checked["id"] for checked in report["properties"] if checked["passed"]}


@pytest.mark.parametrize(
    ("variant", "suite"),
    [("divide", "activations"), ("rounded", "rms_norm"), ("eager", "silu_mul")],
)
def test_correct_variants_raise_no_alarm(variant, suite):
    settings = ["--set", f"fp8-variant={variant}", "--set", "arch=gfx942"]
    assert quantcheck_json("run", "--suite", f"quantize.{suite}", *settings)["passed"] > 100


def test_a_rounded_intermediate_must_be_declared():
    options = ["--set", "fp8-variant=rounded", "--numerics", "float32", "--cases", 1]
    quantcheck("run", "--suite", "quantize.silu_mul", *options, status=1)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"format": "float"}, "no format of a quantizer 'float'"),
        ({"format": "int4-group32"}, "no format of activations 'int4-group32'"),
        ({"format": "mxfp4", "n": 40}, "no such case"),
        ({"scale_form": "swizzled"}, "no such case"),
        ({"packing": "low-first"}, "no such case"),
        ({"residual": True}, "no such case"),
    ],
)
def test_a_case_that_cannot_exist_is_unusable_input(change, complaint):
    case = witness_case("int8-cast-truncates", "quantize.activations")
    case["params"].update(change)
    Path("case.json").write_text(json.dumps(case))
    assert complaint in quantcheck("replay", "case.json", status=2).stderr


def test_the_manuals_example_passes():
    pytest.importorskip("torch")
    report = quantcheck_json("run", "--impl", SOURCE / "docs/examples/torch_quantize.py")
    assert passed(report) == {"quantize.activations", "quantize.fences"}


@pytest.mark.parametrize(
    ("peer", "module", "operations"),
    [
        ("torch", "torch", "activations rms_norm silu_mul swizzle"),
        ("compressed-tensors", "compressed_tensors", "weights"),
    ],
)
def test_independent_quantizers_pass(peer, module, operations):
    pytest.importorskip(module)
    report = quantcheck_json("run", "--impl", PEERS, "--set", f"peer={peer}")
    assert passed(report) == {f"quantize.{name}" for name in [*operations.split(), "fences"]}


# NumPy starts far sooner than PyTorch, and these need no small float types.
INTEGERS = """
import numpy as np
import quantcheck

implementation = quantcheck.Implementation({"dtypes": "float32", **DECLARED}, tensors="numpy")


@implementation.operation(OPERATION)
def quantize(call):
    x = call["input"]
    least, greatest = x.min(1, keepdims=True), x.max(1, keepdims=True)
    amax, zero, lowest, rounded = np.maximum(-least, greatest), 0, -128, np.rint
    step = amax / 127
    BODY
    step = np.where(np.abs(step) < 1e-30, np.float32(1), step)
    if "zero_points" in call:
        zero = call["zero_points"][:] = np.rint(-128 - least / step).clip(-1e9, 1e9) + SHIFT
    middle = 128 if call["codes"].dtype == np.uint8 else 0
    call["codes"][:] = np.clip(rounded(x / step) + zero, lowest, 127) + middle
    if "scales" in call:
        call["scales"][:] = step
"""
AWAY = "rounded = lambda q: np.trunc(q.astype(float) + np.copysign(0.5, q))"
RANGE = "step = (greatest - least) / 255"
WITH_ZERO = f"least, greatest = least.clip(max=0), greatest.clip(min=0); {RANGE}"


def run_integers(name, body, declared=None, shift=0, status=0):
    weights = "channel" in name
    declared = {"weight_formats" if weights else "formats": name, **(declared or {})}
    operation = "quantize.weights" if weights else "quantize.activations"
    source = INTEGERS.replace("BODY", body).replace("SHIFT", str(shift))
    source = source.replace("DECLARED", repr({f"quantize.{k}": v for k, v in declared.items()}))
    Path("mine.py").write_text(source.replace("OPERATION", repr(operation)))
    return quantcheck_json("run", "--impl", "mine.py", "--suite", operation, status=status)


@pytest.mark.parametrize(
    ("name", "body", "key", "right", "wrong"),
    [
        ("int8-token", "step = amax / 127.5", "int8_max", "127.5", "127"),
        ("int8-token", AWAY, "integer_ties", "away", "even"),
        ("int8-token", "pass", "integer_ties", "even", "away"),
        (
            "int8-static",
            "step = call['input_scale']; lowest = -127",
            "integer_range",
            "narrow",
            "full",
        ),
        ("int8-token-asymmetric", WITH_ZERO, "asymmetric_range", "with-zero", "min-max"),
        (
            "int8-channel",
            "step = np.maximum(greatest / 127, least / -128)",
            "symmetric_rule",
            "either-end",
            "largest",
        ),
        (
            "int8-channel",
            "step = np.where(greatest > -least, greatest, least) / -128",
            "symmetric_rule",
            "signed",
            "half-range",
        ),
    ],
)
def test_a_convention_passes_only_if_declared(name, body, key, right, wrong):
    assert run_integers(name, body, {key: right})["passed"] >= 48
    report = run_integers(name, body, {key: wrong}, status=1)
    assert f"if quantize.{key} were {right}" in json.dumps(failures(report))


def test_a_rounded_scale_passes_only_if_declared():
    body = "step = step.astype(np.float16)"
    assert run_integers("int8-token", body, {"arithmetic": "float16"})["passed"] >= 48
    assert (
        "of scales are wrong" in failures(run_integers("int8-token", body, status=1))[0]["message"]
    )


def test_a_fact_overrules_the_declaration():
    body = "step = amax / 127.5; call.fact('int8_max', '127.5')"
    assert run_integers("int8-token", body)["passed"] >= 48


def test_a_constant_row_must_come_back():
    name = "int8-token-asymmetric"
    assert run_integers(name, f"{RANGE}; step = np.where(step < 1e-30, amax, step)")["passed"] >= 48
    (failure,) = failures(run_integers(name, f"{RANGE} + 1e-20", status=1))
    assert "data=constant" in failure["case"]
    keeps_zero = "call['scales'][:] = step; call = {k: call[k] for k in ('codes', 'zero_points')}"
    (failure,) = failures(run_integers(name, f"{RANGE}; {keeps_zero}", status=1))
    assert "which is lost: its scale is 0" in failure["message"]


def test_a_zero_point_is_judged_even_if_the_codes_follow_it():
    declared = {"asymmetric_range": "with-zero"}
    report = run_integers("int8-token-asymmetric", WITH_ZERO, declared, shift=1, status=1)
    assert "elements of zero_points are wrong" in failures(report)[0]["message"]

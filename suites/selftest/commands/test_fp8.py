"""The fp8 suite: on the built-in, with its bugs and variants, and on the manual's example."""

import json
from pathlib import Path

import pytest
from support import SOURCE, failures, quantcheck, quantcheck_json, witness_case

BLIND = "cannot see a stride fault: one row or one column"
FOUNDING = {
    "fp8-rms-scale-relabelled": "fp8.rms_quant",
    "fp8-reduce-scale-relabelled": "fp8.reduce_rms_quant",
}
EXAMPLE = (SOURCE / "docs/examples/torch_fp8.py").read_text()
COLUMN_MAJOR = "scales.T.contiguous().T"

pytestmark = pytest.mark.usefixtures("this_python")


def suites(*names):
    return [option for name in names for option in ("--suite", name)]


@pytest.mark.parametrize("bug", FOUNDING)
def test_the_message_counts_misplaced_scales_and_names_the_strides(bug):
    red = quantcheck_json("repro", bug)["bugs"][0]["tests"][0]["red"]
    assert "1,790 of 1,792 scales are misplaced" in red
    assert "asked for column-major: column-major bytes under strides [1, 32]" in red
    assert "got transposed-bytes: column-major bytes under strides [56, 1]" in red


@pytest.mark.parametrize("bug", FOUNDING)
def test_it_shrinks_to_two_by_two_and_spares_what_cannot_see_it(bug):
    options = [*suites(FOUNDING[bug], "fp8.flatten_quant"), "--mutant", bug, "--cases", 16]
    report = quantcheck_json("run", *options, status=1)
    (failure,) = failures(report)
    assert " rows=2 groups=2 " in failure["case"]
    norm, flatten = report["properties"]
    assert norm["notes"][BLIND] >= 4
    assert (flatten["passed"], flatten["failed"]) == (16, 0)


@pytest.mark.parametrize(
    ("bug", "test", "cause"),
    [
        ("fp8-scale-form-ignored", "fp8.into_gemm_shuffled", "bytes, and were read as column"),
        ("fp8-second-quantization-skipped", "fp8.moe", "the second GEMM's input is not quantized"),
        ("fp8-fn-read-as-fnuz", "fp8.moe", "e4m3fn bytes are read as e4m3fnuz"),
    ],
)
def test_a_failure_names_its_cause(bug, test, cause):
    Path("case.json").write_text(json.dumps(witness_case(bug, test)))
    assert (
        cause in quantcheck_json("replay", "case.json", "--mutant", bug, status=1)["cause"]["words"]
    )


@pytest.mark.parametrize(
    ("variant", "architecture"), [("divide", "gfx942"), ("rounded", "gfx1100"), ("eager", "gfx942")]
)
def test_correct_variants_raise_no_alarm(variant, architecture):
    settings = ["--set", f"fp8-variant={variant}", "--set", f"arch={architecture}"]
    report = quantcheck_json("run", "--suite", "fp8", *settings)
    assert report["passed"] > 400
    assert report["skipped"] == 0


def test_a_rounded_intermediate_must_be_declared():
    options = ["--set", "fp8-variant=rounded", "--numerics", "float32"]
    report = quantcheck_json("run", "--suite", "fp8.rms_quant", *options, status=1)
    assert failures(report)[0]["kind"] == "wrong-values"


def test_the_default_preset_still_sees_a_skipped_quantization():
    options = ["--set", "fp8-variant=eager", "--mutant", "fp8-second-quantization-skipped"]
    quantcheck("run", "--suite", "fp8.moe", *options, status=1)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"tail": 128}, "tail is 128"),
        ({"fp8_type": "float16"}, "no FP8 type 'float16'"),
        ({"scale_form": "diagonal"}, "no form 'diagonal'"),
    ],
)
def test_a_case_that_cannot_exist_is_unusable_input(change, complaint):
    case = witness_case("fp8-residual-after-norm", "fp8.rms_quant")
    case["params"].update(change)
    Path("case.json").write_text(json.dumps(case))
    assert complaint in quantcheck("replay", "case.json", status=2).stderr


def example_with(old="", new=""):
    pytest.importorskip("torch")
    assert old in EXAMPLE
    Path("mine.py").write_text(EXAMPLE.replace(old, new))
    return ["run", "--impl", "mine.py"]


def test_the_manuals_producer_feeds_its_consumer():
    arguments = example_with()
    consumer = (SOURCE / "docs/examples/torch_fp8_gemm.py").read_text()
    Path("mine.py").write_text(EXAMPLE + consumer[consumer.index("@implementation") :])
    report = quantcheck_json(*arguments, "--suite", "fp8")
    passed = {checked["id"] for checked in report["properties"] if checked["passed"]}
    assert passed == {"fp8.rms_quant", "fp8.gemm", "fp8.into_gemm", "fp8.sizes", "fp8.fences"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (COLUMN_MAJOR, "scales.T.repeat(1, 2)[:, : len(y)].T", "has strides [1, "),
        (COLUMN_MAJOR, "scales.double()", "and should be float32"),
        (COLUMN_MAJOR, "scales.nextafter(2 * scales).T.contiguous().T", "beside a column-major"),
        ("min=1e-10) / top", "min=1e-10) / top * 1.001", "elements of scales are wrong"),
        ("(groups / scales", "(groups.bfloat16() / scales", "elements of quantized are wrong"),
        ("x.to(call", "(x * 1.01).to(call", "elements of sum are wrong"),
    ],
    ids=["padded", "float64", "one-ulp", "scale", "codes", "sum"],
)
def test_each_part_of_the_contract_is_held(old, new, message):
    report = quantcheck_json(*example_with(old, new), "--suite", "fp8.rms_quant", status=1)
    assert any(message in failure["message"] for failure in failures(report))


def test_a_misspelt_feature_is_an_error():
    result = quantcheck(*example_with('"residual", ', '"residue", '), "--suite", "fp8", status=2)
    assert "no value 'residue'; did you mean residual?" in result.stderr


def test_a_w8a8_checkpoint_is_judged_with_its_activations_quantized():
    quantcheck("generate", "--layout", "fp8-block", "--family", "qwen3_moe", "--out", "model")
    run = ["run", "--checkpoint", "model", "--suite", "fp8", "--seed", 1]
    assert quantcheck_json(*run)["passed"] >= 6
    quantcheck(*run, "--mutant", "fp8-second-quantization-skipped", status=1)

"""The built-in's dense kernels, and each class of scheme through both `linear` and `moe`."""

import pytest
from support import failures, quantcheck, quantcheck_json

# The layout, bits, group_size, block_rows and symmetric of the weights; then the activations.
SCHEMES = {
    "W4A16": ("unpacked 4 32 1 false", ""),
    "W8A16": ("unpacked 8 64 1 true", ""),
    "W8A8 static": ("unpacked 8 0 0 true", "int8-static"),
    "W8A8 static, asymmetric": ("unpacked 8 0 1 true", "int8-static-asymmetric"),
    "W8A8 by token, asymmetric": ("unpacked 8 0 1 true", "int8-token-asymmetric"),
    "W8A8 by block": ("unpacked 8 128 128 true", "int8-group128"),
    "W4A8 int8": ("unpacked 4 32 1 false", "int8-token"),
    "W4A8 FP8": ("unpacked 4 128 1 true", "fp8-token"),
    "FP8 by tensor": ("unpacked-fp8 8 0 0 true", "fp8-tensor"),
    "FP8 by block": ("unpacked-fp8 8 128 128 true", "fp8-group128-ue8m0"),
    "fnuz, static": ("unpacked-fp8fnuz 8 0 1 true", "fp8fnuz-static"),
    "NVFP4": ("unpacked-nvfp4 4 16 1 true", "nvfp4"),
    "MXFP4": ("unpacked-mxfp4 4 32 1 true", "mxfp4"),
    "MXFP6": ("unpacked-mxfp6-e3m2 6 32 1 true", "mxfp6-e3m2"),
    "MXFP8": ("unpacked-mxfp8 8 32 1 true", "mxfp8"),
    "NF4": ("unpacked-nf4 4 64 1 true", ""),
}
MOE = "experts=3 top_k=2 hidden=128 intermediate=128 tokens=3 routing=random"
MOE += " tp=1 ep=1 layer=0 files=1"


def case(weights, activations, sizes):
    keys = ("layout", "bits", "group_size", "block_rows", "symmetric")
    words = [f"{key}={value}" for key, value in zip(keys, weights.split(), strict=True)]
    if activations:
        words.append(f"activations={activations}")
    return " ".join([*words, "act_order=false dtype=bfloat16 data=dense seed=3", sizes])


def judged(name, one_case, *options):
    """The report of a case that passed, and was not refused."""
    report = quantcheck_json("run", "--suite", name, "--case", one_case, *options)
    (result,) = report["properties"]
    assert (result["passed"], result["declined"]) == (1, 0)
    return report


def dense(scheme, m, *options, n=128, k=128):
    return judged("linear.whole_path", case(*scheme, f"m={m} n={n} k={k} bias=true"), *options)


def reached(report):
    (result,) = report["properties"]
    return set(result["kernels"])


@pytest.mark.parametrize("scheme", SCHEMES.values(), ids=SCHEMES)
def test_a_class_of_scheme_passes_in_both_suites(scheme):
    dense(scheme, 9)
    judged("moe.whole_path", case(*scheme, MOE), "--set", "moe-form=experts")


@pytest.mark.parametrize(
    ("scheme", "m", "kernel"),
    [("W4A16", 8, "decode"), ("W4A16", 9, "tiled"), ("W4A8 int8", 9, "integer")],
)
def test_the_kernel_follows_the_batch_and_the_scheme(scheme, m, kernel):
    assert reached(dense(SCHEMES[scheme], m)) == {kernel}


@pytest.mark.parametrize("kernel", ["decode", "tiled", "integer"])
def test_a_pinned_kernel_takes_every_declared_case(kernel):
    options = ["--suite", "linear.token_order", "--set", f"kernel={kernel}"]
    assert reached(quantcheck_json("run", *options)) == {kernel}


def test_the_integer_kernel_refuses_floats():
    weight_only = case(*SCHEMES["W4A16"], "m=1 n=32 k=32 bias=false")
    options = ["--suite", "linear.undeclared", "--case", weight_only, "--set", "kernel=integer"]
    (result,) = quantcheck_json("run", *options, status=77)["properties"]
    assert result["declined"] == 1


def test_an_unknown_kernel_is_an_error_that_lists_the_known():
    message = quantcheck("run", "--suite", "linear", "--set", "kernel=marlin", status=2).stderr
    assert "decode tiled integer" in message


@pytest.mark.parametrize(("m", "falls_back"), [(8, False), (9, True)])
def test_a_weight_only_fallback_is_reported(m, falls_back):
    (result,) = dense(("unpacked-mxfp4 4 32 1 true", "int8-token"), m)["properties"]
    assert ("activations were float where the case has int8-token" in result["notes"]) == falls_back


@pytest.mark.parametrize("m", [1, 17])
@pytest.mark.parametrize("scheme", ["W4A16", "W8A8 static, asymmetric", "FP8 by block"])
def test_unpacked_weights_may_have_odd_sizes(scheme, m):
    dense(SCHEMES[scheme], m, n=131, k=141)


def test_a_failure_names_its_kernel():
    options = ["--case", case(*SCHEMES["W4A16"], "m=1 n=32 k=32 bias=true")]
    options += ["--suite", "linear.whole_path", "--mutant", "skinny-gemm-drops-bias"]
    (failure,) = failures(quantcheck_json("run", *options, status=1))
    assert failure["kernel"] == "decode"

"""The large suite: on the built-in, and on a kernel of someone else's with each kind of offset."""

from pathlib import Path

import pytest
from support import failures, quantcheck, quantcheck_json, replay_line

RUN = ["run", "--suite", "large", "--tier", "comprehensive", "--seed", 1]

# Reads `input` through a flat view, at offsets of its own making.
REDUCE = """
import numpy as np
import quantcheck

implementation = quantcheck.Implementation(
    {{"dtypes": "float16", "moe.far_rows": "{declared}"}}, tensors="numpy"
)


def flat(matrix):
    length = (len(matrix) - 1) * matrix.strides[0] // 2 + matrix.shape[1]
    return np.lib.stride_tricks.as_strided(matrix, [length], [2])


@implementation.operation("moe.reduce")
def reduce(call):
    x, weights, output = call["input"], call["topk_weights"], call["output"]
    byte = np.arange(len(x), dtype=np.int64) * x.strides[0]
    rows = flat(x)[({offset})[:, None] + np.arange(x.shape[1])]
    output[:] = (rows.reshape(*weights.shape, -1) * weights[..., None]).sum(1)
    {afterwards}
"""

pytestmark = pytest.mark.usefixtures("this_python")


def run_reduce(offset="byte // 2", afterwards="", declared="input output"):
    Path("mine.py").write_text(
        REDUCE.format(offset=offset, afterwards=afterwards, declared=declared)
    )
    return [*RUN, "--impl", "mine.py", "--cases", 4]


def test_the_built_in_is_right_in_every_tensor():
    report = quantcheck_json(*RUN, "--cases", 30)
    passed = {checked["id"]: checked["passed"] for checked in report["properties"]}
    # The emulator would take too long over 2³¹ weights, so the built-in declares no `huge` tensor.
    assert passed == {"large.fp8": 30, "large.linear": 30, "large.moe": 30, "large.contiguous": 0}
    assert report["skipped"] == 1


def test_lower_tiers_skip_it_and_say_why():
    result = quantcheck("run", "--suite", "large", "--tier", "standard", status=77)
    assert "only in the comprehensive and full tiers" in result.stdout


def test_wide_offsets_pass():
    assert quantcheck_json(*run_reduce())["passed"] == 4


@pytest.mark.parametrize("offset", ["(byte // 2).astype(np.int32)", "byte.astype(np.uint32) // 2"])
def test_narrow_offsets_fail_only_here(offset):
    (failure,) = failures(quantcheck_json(*run_reduce(offset), status=1))
    assert "far_tensor=input" in failure["case"]
    quantcheck(*replay_line(failure), status=1)
    quantcheck("run", "--impl", "mine.py", "--suite", "moe.reduce")


def test_a_far_row_has_its_own_guard():
    stray = "if output.strides[0] > 1 << 20: flat(output)[output.strides[0] // 2 - 1] = 0"
    (failure,) = failures(quantcheck_json(*run_reduce(afterwards=stray), status=1))
    assert failure["kind"] == "out-of-bounds-write"
    assert "between its rows" in failure["message"]


def test_nothing_is_stretched_unless_declared():
    result = quantcheck(*run_reduce(declared=""), status=77)
    assert "moe.far_rows names no tensor" in result.stdout


def test_a_misspelt_tensor_is_an_error():
    assert "no value 'inputs'" in quantcheck(*run_reduce(declared="inputs"), status=2).stderr

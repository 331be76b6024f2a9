"""With device="cuda", tensors and their guard bands go to the card and come back."""

import sys

import pytest
from support import failures, quantcheck_json

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no card")

GEMM = """
import quantcheck
import torch

implementation = quantcheck.Implementation(
    {"fp8.scale_forms": "row-major column-major"}, device="cuda"
)

def beside(tensor, step):
    return tensor.as_strided([1], [1], tensor.storage_offset() + step)

@implementation.operation("fp8.gemm")
def gemm(call):
    x, w, output = call["input"], call["weight"], call["output"]
    assert x.is_cuda and x.dtype == torch.float8_e4m3fn
    x_scales = call["input_scales"].repeat_interleave(128, 1)
    w_scales = call["weight_scales"].repeat_interleave(128, 0).repeat_interleave(128, 1)
    output.copy_((x.double() * x_scales) @ (w.double() * w_scales).T)
"""


@pytest.fixture
def ending_with(tmp_path, monkeypatch):
    monkeypatch.setenv("QUANTCHECK_PYTHON", sys.executable)

    def write(ending):
        (tmp_path / "mine.py").write_text(f"{GEMM}    {ending}\n")
        return ["run", "--impl", "mine.py", "--suite", "fp8.gemm", "--seed", 1]

    return write


def test_fp8_tensors_and_strided_scales_arrive(ending_with):
    assert quantcheck_json(*ending_with("pass"))["passed"] >= 24


@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        ("beside(output, -1).zero_()", "out-of-bounds-write"),
        ("beside(output, output.numel()).zero_()", "out-of-bounds-write"),
        ("x.view(torch.uint8).add_(1)", "input-changed"),
    ],
)
def test_a_stray_write_on_the_card_is_seen(ending_with, ending, kind):
    (failure,) = failures(quantcheck_json(*ending_with(ending), status=1))
    assert failure["kind"] == kind


def test_a_fault_on_the_card_is_a_crash_and_spoils_no_later_case(ending_with):
    ending = "if len(x) == 1: output[torch.tensor([10**6], device='cuda')].cpu()"
    report = quantcheck_json(*ending_with(ending), status=1)
    (failure,) = failures(report)
    assert failure["kind"] == "crash"
    assert report["passed"] > report["failed"]

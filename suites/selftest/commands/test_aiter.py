"""The aiter adapter. QUANTCHECK_AITER names a checkout; with no card, Triton's interpreter runs."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support import SOURCE, failures, quantcheck, quantcheck_json

torch = pytest.importorskip("torch")
pytest.importorskip("triton")

EXPECTED = SOURCE / "golden" / "expected" / "aiter.json"
QUANT_OPS = "aiter/ops/triton/quant/fused_fp8_quant.py"
MOE_OP = "aiter/ops/triton/moe/moe_op.py"


@pytest.fixture(autouse=True)
def _this_interpreter(monkeypatch):
    monkeypatch.setenv("QUANTCHECK_PYTHON", sys.executable)
    if not torch.cuda.is_available():
        monkeypatch.setenv("TRITON_INTERPRET", "1")


@pytest.fixture
def checkout():
    if "QUANTCHECK_AITER" not in os.environ:
        pytest.skip("QUANTCHECK_AITER does not name a checkout of AITER")
    return Path(os.environ["QUANTCHECK_AITER"])


@pytest.fixture
def edited(checkout, tmp_path):
    def copy_with(old, new):
        shutil.copytree(checkout / "aiter", tmp_path / "edited" / "aiter")
        file = tmp_path / "edited" / QUANT_OPS
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))
        return tmp_path / "edited"

    return copy_with


def run_on(checkout, suite):
    impl = ["--impl", f"aiter@{checkout}", "--set", "backend=triton", "--timeout", 120]
    return ["run", *impl, "--suite", suite, "--seed", 1]


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a card")
@pytest.mark.parametrize(
    ("backend", "status", "words"),
    [
        ("triton", 77, "PyTorch sees no GPU"),
        ("native", 77, "need an AMD card"),
        ("cuda", 2, "not native, triton or assembly"),
    ],
)
def test_a_back_end_that_cannot_run_says_why(tmp_path, backend, status, words):
    (tmp_path / "aiter").mkdir()
    (tmp_path / "aiter" / "__init__.py").touch()
    run = ["run", "--impl", f"aiter@{tmp_path}", "--set", f"backend={backend}"]
    assert words in quantcheck(*run, status=status, env={"TRITON_INTERPRET": "0"}).stderr


def test_a_parameter_that_has_moved_costs_only_its_operations(edited):
    moved = edited("output_unquantized_inp1", "keep_plain")
    quantcheck(*run_on(moved, "fp8.rms_quant"), status=77)
    quantcheck(*run_on(moved, "fp8.moe"), "--cases", 6)


@pytest.mark.parametrize(
    ("suite", "cases"),
    [("fp8.rms_quant", 16), ("fp8.gemm_shuffled", 26), ("fp8.moe", 6), ("moe.token_order", 5)],
)
def test_only_the_known_bugs_fail(checkout, suite, cases):
    if suite.startswith("moe") and not (torch.cuda.is_available() or (checkout / MOE_OP).exists()):
        pytest.skip("this AITER's only experts for 16-bit activations need a card")
    report = quantcheck_json(*run_on(checkout, suite), "--cases", cases, "--expect", EXPECTED)
    assert report["passed"] >= 5


def test_scales_that_are_relabelled_and_not_transposed_are_caught(edited):
    relabelled = edited("out1_bs.transpose(0, 1)", "out1_bs.view(M, num_bs_cols)")
    run = [*run_on(relabelled, "fp8.rms_quant"), "--set", "scale_forms=column-major"]
    (failure,) = failures(quantcheck_json(*run, status=1))
    assert failure["kind"] == "wrong-layout"
    assert (failure["params"]["rows"], failure["params"]["groups"]) == (2, 2)

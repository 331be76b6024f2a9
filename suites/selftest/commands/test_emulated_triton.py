"""Triton's AMD back end under --emulate, with a PyTorch that has no GPU."""

import importlib.util
import os
import sys
from pathlib import Path

import pytest
from support import SOURCE, failures, quantcheck, quantcheck_json

EXAMPLE = (SOURCE / "docs/examples/triton_activation.py").read_text()
#: Where `ci/setup triton` puts it.
TRITON = SOURCE / ".cache/triton"
CASE = ["--suite", "moe.activation", "--case", "dtype=bfloat16 tokens=3 intermediate=100 seed=1"]

if not importlib.util.find_spec("torch"):
    pytest.skip("could not import 'torch'", allow_module_level=True)
if not (TRITON.exists() or importlib.util.find_spec("triton")):
    pytest.skip("neither this Python nor .cache/triton has Triton", allow_module_level=True)


@pytest.fixture(autouse=True)
def _with_triton(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("QUANTCHECK_PYTHON", sys.executable)
    monkeypatch.setenv("PYTHONPATH", str(TRITON), prepend=os.pathsep)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "triton"))


def edited(*replacements):
    """The arguments that run the manual's example with these changes."""
    source = EXAMPLE
    for old, new in replacements:
        assert old in source
        source = source.replace(old, new)
    Path("kernel.py").write_text(source)
    return ["run", "--impl", "kernel.py"]


@pytest.mark.parametrize("architecture", ["gfx1100", "gfx942"])
def test_the_manuals_kernel_runs_as_machine_code(architecture):
    report = quantcheck_json(*edited(), "--suite", "moe.activation", "--emulate", architecture)
    assert report["passed"] > 0 and "v_exp_f32" in report["properties"][0]["instructions"]


def test_a_missing_mask_is_a_fault_at_its_line():
    run = edited(("* up, inside)", "* up)"))
    (failure,) = failures(quantcheck_json(*run, *CASE, "--emulate", "gfx942", status=1))
    assert failure["kind"] == "crash"
    assert "silu_and_mul" in failure["message"] and "kernel.py:" in failure["message"]


def test_a_limit_is_not_hidden_by_a_fallback():
    trace = 'tl.inline_asm_elementwise("s_ttracedata", "=v", [], tl.int32, False, 1)'
    launch = EXAMPLE[EXAMPLE.index("    silu_and_mul[") : EXAMPLE.index("    return output")]
    fallback = f"""    try:
    {launch}    except RuntimeError:
        gate, up = call["input"].float().chunk(2, dim=1)
        output.copy_(gate * gate.sigmoid() * up)
"""
    run = edited(("    inside =", f"    {trace}\n    inside ="), (launch, fallback))
    assert "s_ttracedata" in quantcheck(*run, *CASE, "--emulate", "gfx942", status=77).stdout


def test_a_launcher_that_was_written_for_a_gpu_runs_unchanged():
    """It tunes, asks about its device, and hands the kernel a table of addresses."""
    configs = '[triton.Config({"block": size}) for size in (256, 512)]'
    asks = """    assert output.is_cuda and torch.cuda.get_device_properties(0).warp_size == 64
    table = torch.tensor([call["input"].data_ptr()]).cuda()
    silu_and_mul["""
    run = edited(
        ("@triton.jit", f'@triton.autotune({configs}, key=["width"])\n@triton.jit'),
        ("    row =", "    both = tl.load(both).to(output.dtype)\n    row ="),
        ("    silu_and_mul[", asks),
        ('(call["input"], output, width, BLOCK)', "(table, output, width)"),
    )
    assert quantcheck_json(*run, *CASE, "--emulate", "gfx942")["passed"] == 1

"""The `rocm` and `cuda` plug-ins, as far as they can be checked with no card."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import BUILD, SOURCE, failures, plugin, quantcheck, quantcheck_json

TARGETS = ["gfx1100", "gfx1201", "gfx942", "gfx950"]
NO_DEVICE, ILLEGAL_ADDRESS, OUT_OF_MEMORY = 100, 700, 2


def builtin(backend):
    library = BUILD / "lib/quantcheck" / f"builtin-{backend}.so"
    if not library.exists():
        pytest.skip(f"built without QUANTCHECK_{backend.upper()}")
    return library


def tool(name, *arguments):
    program = shutil.which(f"{name}-22") or shutil.which(name) or pytest.skip(f"{name} is absent")
    # The bundler looks for llvm-objcopy beside itself, so it must not run by Debian's link.
    program = Path(program).resolve()
    return subprocess.run([program, *arguments], capture_output=True, text=True, check=True).stdout


def disassembly(plugin_name, source, target):
    """Of the object that was linked into the plug-in."""
    builtin("rocm")
    host_object = BUILD / "card-objects" / plugin_name / f"{source}.o"
    if not host_object.exists() and host_object.with_suffix("").exists():
        pytest.skip("built with CMake's HIP language, for targets of the user's choice")
    tool("llvm-objcopy", "--dump-section=.hip_fatbin=bundle", host_object, "unused.o")
    options = ["--unbundle", "--type=o", f"--targets=hipv4-amdgcn-amd-amdhsa--{target}"]
    tool("clang-offload-bundler", *options, "--input=bundle", "--output=device.o")
    return tool("llvm-objdump", "-d", "device.o")


def kernels(family=""):
    files = sorted((SOURCE / "kernels-under-test/builtin" / family).rglob("*.hip"))
    return [file.relative_to(SOURCE) for file in files if "__global__" in file.read_text()]


@pytest.mark.parametrize("target", TARGETS)
def test_every_kernel_is_compiled(target):
    assert kernels()
    for source in kernels():
        assert "s_endpgm" in disassembly("builtin-rocm", source, target), source


@pytest.mark.parametrize("target", TARGETS)
def test_each_matrix_instruction_is_the_real_one(target):
    code = disassembly("device_probes-rocm", "suites/selftest/plugins/device_probes.hip", target)
    wmma = ["i32_16x16x16_iu8", "f32_16x16x16_f16", "f32_16x16x16_bf16"]
    wmma += ["f16_16x16x16_f16", "bf16_16x16x16_bf16"]
    expected = ["i32_16x16x32_i8"] if target.startswith("gfx9") else wmma
    assert set(re.findall(r"v_(?:wmma|mfma)_(\w+)", code)) == set(expected)


@pytest.mark.parametrize("target", ["gfx1100", "gfx1201"])
def test_the_kquant_kernel_uses_signed_int8_wmma(target):
    code = "".join(disassembly("builtin-rocm", source, target) for source in kernels("linear"))
    found = re.findall(r"v_wmma_i32_16x16x16_iu8.*", code)
    # In this instruction the neg_lo bits mark A and B as signed.
    assert found and all("neg_lo:[1,1,0]" in instruction for instruction in found)


def test_the_real_hip_runtime_is_linked():
    assert re.search(r"NEEDED +libamdhip64\.so", tool("llvm-objdump", "-p", builtin("rocm")))


@pytest.mark.parametrize(
    ("backend", "hidden", "message"),
    [
        ("rocm", "HIP_VISIBLE_DEVICES", "no AMD GPU was found"),
        ("cuda", "CUDA_VISIBLE_DEVICES", "no NVIDIA GPU was found"),
    ],
)
def test_with_no_card_it_exits_77(backend, hidden, message):
    result = quantcheck("run", "--impl", builtin(backend), status=77, env={hidden: "-1"})
    assert message in result.stdout + result.stderr


def on_mock(card, status=0):
    builtin("rocm")
    return {"LD_PRELOAD": str(plugin("mock_hip")), "MOCK_CARD": card, "MOCK_STATUS": str(status)}


@pytest.mark.parametrize(
    ("card", "options", "message"),
    [
        ("gfx110:xnack-", [], "the GPU is not supported: it is a gfx110, and GPU_TARGETS was"),
        ("gfx1100", ["--set", "arch=gfx1201"], "is a gfx1100, and cannot emulate gfx1201"),
    ],
)
def test_with_the_wrong_card_it_exits_77(card, options, message):
    result = quantcheck("run", "--impl", builtin("rocm"), *options, status=77, env=on_mock(card))
    assert message in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("status", "kind", "message"),
    [
        (ILLEGAL_ADDRESS, "crash", "a kernel faulted"),
        (OUT_OF_MEMORY, "error", "allocating device memory"),
    ],
)
def test_trouble_during_a_run_is_a_failure_and_no_skip(status, kind, message):
    options = ["--impl", builtin("rocm"), "--suite", "moe.reduce", "--cases", 1]
    report = quantcheck_json("run", *options, status=1, env=on_mock("gfx1100:xnack-", status))
    (failure,) = failures(report)
    assert failure["kind"] == kind and message in failure["message"]


def test_a_lost_card_is_an_error_of_the_machine():
    options = ["--impl", builtin("rocm"), "--suite", "moe.reduce"]
    report = quantcheck_json("run", *options, status=2, env=on_mock("gfx1100:xnack-", NO_DEVICE))
    assert report["failed"] == 0
    assert "the GPU was lost while allocating device memory" in report["error"]

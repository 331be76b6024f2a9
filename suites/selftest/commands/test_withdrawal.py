"""A name that has gone from an engine costs only the operations that need it."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support import BUILD, quantcheck

MOE = "moe.load moe.process moe.forward"
FP8_MOE = "moe.load moe.forward"
BUILT = "loading.resolve moe.block"
LOADED = "loading.load loading.forward"
LINEAR = "linear.load linear.process linear.forward"
QUANT = "ops.triton.quant.fused_fp8_quant"
GEMM = "ops.triton.gemm.basic.gemm_a8w8_blockscale"
OLD_MOE = "aiter.ops.triton.moe.moe_op"

TOY_ADAPTER = """
import quantcheck
from quantcheck._adapters._engine import Engine, needed_by

toy = Engine("toy")
implementation = quantcheck.Implementation({"dtypes": "float32"}, tensors="numpy")
with needed_by("moe.activation"):
    activate = toy.find("activation:silu_and_mul", takes=["both"])
    implementation.operation("moe.activation")(lambda call: activate(call["input"]))
with needed_by("moe.reduce"):
    implementation.operation("moe.reduce")(toy.find("reduce:total", takes=["call"]))
"""
TOY_ACTIVATION = """
import numpy as np

def silu_and_mul(both):
    gate, up = np.split(both.astype(np.float64), 2, axis=1)
    return (gate / (1 + np.exp(-gate)) * up).astype(both.dtype)
"""


def greeting(engine, card, *gone):
    """Of the bundled adapter, on stand-ins for the engine, PyTorch and Triton."""
    ours, theirs = socket.socketpair()
    ours.shutdown(socket.SHUT_WR)
    worker = [sys.executable, "-B", Path(__file__).with_name("stand_ins.py"), engine, ""]
    variables = {"PYTHONPATH": str(BUILD / "lib/quantcheck/python")}
    variables |= {"CARD": card, "GONE": " ".join(gone)}
    with ours, theirs, ours.makefile() as stream:
        on_descriptor_3 = ["sh", "-c", 'exec "$@" 3<&0', "sh"]
        subprocess.run(
            on_descriptor_3 + worker, stdin=theirs, env=os.environ | variables, check=True
        )
        return json.loads(stream.readline())


@pytest.mark.parametrize(
    ("engine", "card", "name", "operations"),
    [
        ("aiter", "nvidia", f"{QUANT}.fused_rms_fp8_group_quant", "fp8.rms_quant"),
        ("aiter", "nvidia", f"{QUANT}.fused_reduce_rms_fp8_group_quant", "fp8.reduce_rms_quant"),
        (
            "aiter",
            "nvidia",
            f"{QUANT}.fused_flatten_fp8_group_quant",
            f"fp8.flatten_quant linear.apply {FP8_MOE}",
        ),
        ("aiter", "nvidia", f"{GEMM}.gemm_a8w8_blockscale_preshuffle", "fp8.gemm_shuffled"),
        ("aiter", "nvidia", GEMM, "fp8.gemm fp8.gemm_shuffled linear.apply"),
        ("aiter", "nvidia", "ops.triton.gemm.basic.gemm_a8w8", "linear.apply"),
        ("aiter", "nvidia", "ops.triton.quant.quant", "linear.apply quantize.activations"),
        ("aiter", "nvidia", "ops.triton.activation.fused_silu_mul", "moe.activation"),
        ("aiter", "nvidia", "ops.triton.moe", f"moe.experts {FP8_MOE}"),
        ("aiter", "amd", "ops.shuffle.shuffle_weight", f"moe.experts {FP8_MOE}"),
        ("aiter", "amd", "gemm_a8w8_blockscale_bpreshuffle", "fp8.gemm_shuffled"),
        ("vllm", "none", "model_executor.layers.fused_moe.layer.FusedMoEFactory", MOE),
        (
            "vllm",
            "none",
            "model_executor.model_loader.utils.process_weights_after_loading",
            f"{MOE} moe.block {LINEAR}",
        ),
        ("vllm", "nvidia", "model_executor.kernels.linear", LINEAR),
        ("vllm", "nvidia", "_custom_ops.scaled_int8_quant", "quantize.activations"),
        ("vllm", "none", "model_executor.model_loader.utils.initialize_model", BUILT),
        ("vllm", "amd", "model_executor.model_loader.get_model", LOADED),
        ("vllm", "amd", "forward_context", f"{MOE} moe.block {LOADED} {LINEAR}"),
        ("vllm", "nvidia", "model_executor.layers.mla", f"{BUILT} {LOADED}"),
        ("sglang", "none", "srt.layers.moe.moe_runner.triton_utils", f"{MOE} moe.block"),
        ("sglang", "none", "srt.layers.rotary_embedding", BUILT),
        ("sglang", "nvidia", "srt.model_loader.loader._initialize_model", BUILT),
        ("sglang", "nvidia", "srt.model_loader.get_model", LOADED),
        ("sglang", "nvidia", "srt.layers.moe.ep_moe", MOE),
        ("sglang", "nvidia", "srt.layers.linear.QKVParallelLinear", LINEAR),
    ],
)
def test_each_adapter_withdraws_only_what_needs_the_name(engine, card, name, operations):
    whole, less = greeting(engine, card), greeting(engine, card, f"{engine}.{name}")
    assert less["status"] == "ok", less["message"]
    assert whole["withdrawn"] == {}
    assert set(less["withdrawn"]) == set(operations.split()) < set(whole["operations"])
    assert set(less["operations"]) == set(whole["operations"]) - set(less["withdrawn"])
    assert all(name in reason.replace(":", ".") for reason in less["withdrawn"].values())


@pytest.mark.parametrize(
    ("adapter", "card"),
    [
        *(("vllm", card) for card in ("none", "nvidia", "amd")),
        *((name, card) for name in ("sglang", "aiter") for card in ("nvidia", "amd")),
        *((name, "nvidia") for name in ("torch-int4", "torch-fp8", "torchao", "gemlite")),
        ("bitsandbytes", "nvidia"),
    ],
)
def test_what_an_adapter_declares_for_linear_exists(adapter, card, this_python):
    declared = greeting(adapter, card)["declarations"]
    assert declared["kernels"]
    of_linear = {key: words for key, words in declared.items() if key.startswith("linear.")}
    Path("declared.py").write_text(
        f"import quantcheck\nquantcheck.Implementation({of_linear}, tensors='numpy')"
        ".operation('linear.apply')(print)"
    )
    pytest.importorskip("numpy")
    quantcheck("run", "--impl", "declared.py", "--suite", "linear.probes", "--cases", 1, status=1)


def test_aiter_is_followed_to_its_routed_gemms():
    before, after = greeting("aiter", "nvidia"), greeting("aiter", "nvidia", OLD_MOE)
    assert after["operations"] == before["operations"]
    assert after["declarations"]["moe.layouts"] == "quark-mxfp4"
    without = greeting("aiter", "nvidia", OLD_MOE, f"{OLD_MOE}_gemm_a8w8_blockscale")
    assert list(without["withdrawn"]) == FP8_MOE.split()


def test_aiter_without_safetensors_says_so():
    withdrawn = greeting("aiter", "nvidia", "safetensors")["withdrawn"]
    assert withdrawn == dict.fromkeys(FP8_MOE.split(), "the environment has no safetensors")


@pytest.mark.parametrize(
    ("engine", "name"),
    [("aiter", "ops.triton"), ("vllm", "config"), ("sglang", "srt.server_args")],
)
def test_without_a_name_that_all_need_it_cannot_start(engine, name):
    refused = greeting(engine, "nvidia", f"{engine}.{name}")
    assert refused["status"] == "error" and f"has no {engine}.{name}" in refused["message"]


@pytest.fixture
def toy(this_python):
    pytest.importorskip("numpy")
    Path("adapter.py").write_text(TOY_ADAPTER)
    Path("toy").mkdir()
    Path("toy/__init__.py").touch()
    Path("toy/activation.py").write_text(TOY_ACTIVATION)
    return ["run", "--impl", "adapter.py"]


@pytest.mark.parametrize(
    "source",
    ["", "def total(slots): pass", "import toy.gone", "from toy.activation import gone"],
)
def test_the_other_operations_still_run(toy, source):
    Path("toy/reduce.py").write_text(source)
    assert "12 passed" in quantcheck(*toy, "--suite", "moe.activation").stdout
    assert "WITHDRAWN moe.reduce: toy " in quantcheck(*toy).stdout
    quantcheck(*toy, "--suite", "moe.activation", "--suite", "moe.reduce", status=77)


def test_a_missing_dependency_is_a_fault_of_the_environment(toy):
    Path("toy/reduce.py").write_text("import no_such_library")
    assert "No module named 'no_such_library'" in quantcheck(*toy, status=2).stderr


def test_with_every_operation_withdrawn_it_cannot_start(toy):
    Path("toy/activation.py").unlink()
    printed = quantcheck(*toy, status=2).stderr
    assert "moe.activation: toy unknown has no toy.activation:silu_and_mul" in printed
    assert "moe.reduce: toy unknown has no toy.reduce:total" in printed

"""`run --shapes-from`, the sampling of large batches, and what `--checkpoint` leaves unread."""

import json
import sys

import pytest
from support import failures, quantcheck, quantcheck_json
from tensor_files import read_raw, write_raw

MODEL = {
    "hidden_size": 256,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_experts": 288,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 128,
    "torch_dtype": "bfloat16",
    "quantization_config": {"quant_method": "awq", "bits": 4, "group_size": 64},
}

# Float experts in NumPy. It writes a wrong or a stray value to the token in its option.
FAULTY = """
import numpy, quantcheck

implementation = quantcheck.Implementation(
    {"moe.layouts": "float", "dtypes": ["float32"]}, tensors="numpy"
)
TOKEN, BY = int(quantcheck.option("token", "0")), float(quantcheck.option("by", "0"))

@implementation.operation("moe.experts")
def experts(call):
    x, output = call["hidden_states"], numpy.zeros_like(call["output"])
    gate, up, down = (call[f"{name}_proj.weight"] for name in ("gate", "up", "down"))
    for expert in range(len(gate)):
        token, choice = numpy.where(call["topk_ids"] == expert)
        g, u = x[token] @ gate[expert].T, x[token] @ up[expert].T
        y = (g / (1 + numpy.exp(-g)) * u) @ down[expert].T
        output[token] += y * call["topk_weights"][token, choice, None]
    if len(x) > 5000:
        output[TOKEN, 5] += BY
    return output
"""


def config(tmp_path, **changes):
    (tmp_path / "config.json").write_text(json.dumps({**MODEL, **changes}))
    return tmp_path / "config.json"


def run(path, suite, *options, status=0):
    arguments = ["--shapes-from", path, "--suite", suite, "--seed", 1, *options]
    return quantcheck_json("run", *arguments, status=status)


def test_each_suite_passes_at_a_models_sizes(tmp_path):
    report = quantcheck_json("run", "--shapes-from", config(tmp_path, num_experts=12), "--seed", 1)
    passed = {checked["id"]: checked["passed"] for checked in report["properties"]}
    assert {name.split(".")[0] for name in passed} == {"linear", "moe", "fp8", "kquant"}
    assert all(passed.values()), passed
    assert report["skipped"] == 0


def test_a_failure_has_the_models_scheme_and_shrinks_to_small_sizes(tmp_path):
    options = ["--mutant", "rdna3-moe-zero-points-dropped", "--cases", 1]
    own = {
        "quant_method": "compressed-tensors",
        "config_groups": {"g": {"weights": {"num_bits": 4, "group_size": 64}}},
    }
    report = run(config(tmp_path, quantization_config=own), "moe", *options, status=1)
    params = failures(report)[0]["params"]
    assert (params["group_size"], params["dtype"]) == (64, "bfloat16")
    assert params["experts"] < 12
    assert params["hidden"] < 256


def test_a_layer_too_large_for_memory_shares_matrices_and_still_passes(tmp_path):
    large = config(tmp_path, hidden_size=512, moe_intermediate_size=512)
    assert run(large, "moe.real_sizes", "--shard", "1/7")["passed"] == 1


def test_sizes_that_are_not_declared_are_skipped_with_the_reason(tmp_path):
    options = ["--shapes-from", config(tmp_path, moe_intermediate_size=101), "--suite", "moe"]
    assert "experts 101 wide" in quantcheck("run", *options, status=77).stdout
    options[1] = config(tmp_path, num_experts=0)
    assert "no routed experts" in quantcheck("run", *options, status=77).stdout


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"hidden_size": None}, "hidden_size"),
        ({"num_attention_heads": "4"}, "num_attention_heads"),
        ({"num_experts_per_tok": 289}, "num_experts_per_tok"),
        ({"hidden_size": 16384, "moe_intermediate_size": 16384}, "too large"),
    ],
)
def test_an_unusable_config_is_refused(tmp_path, changes, named):
    assert named in quantcheck("run", "--shapes-from", config(tmp_path, **changes), status=2).stderr


@pytest.mark.parametrize(
    ("token", "by", "status"), [(0, 0, 0), (8192, 1, 1), (4095, 1, 1), (3001, "nan", 1)]
)
def test_a_sample_holds_the_edges_and_whatever_is_not_finite(
    tmp_path, monkeypatch, token, by, status
):
    pytest.importorskip("numpy")
    monkeypatch.setenv("QUANTCHECK_PYTHON", sys.executable)
    (tmp_path / "faulty.py").write_text(FAULTY)
    small = config(tmp_path, hidden_size=32, moe_intermediate_size=32, num_experts=4)
    options = ["--impl", "faulty.py", "--set", f"token={token}", "--set", f"by={by}"]
    report = run(small, "moe", *options, "--tier", "full", "--cases", 8, status=status)
    if status == 0:
        assert "12% of 8193 tokens" in json.dumps(report["properties"][0]["notes"])
    else:
        assert f"token {token}, channel 5" in failures(report)[0]["message"]


def test_a_checkpoint_is_read_only_in_the_layers_that_are_checked(tmp_path):
    """Each layer is moved to a shard of its own, and those of unchecked layers are left out."""
    shapes = config(tmp_path, model_type="qwen3_moe", num_hidden_layers=5, num_experts=2)
    model = tmp_path / "model"
    quantcheck("generate", "--layout", "awq", "--shapes-from", shapes, "--out", model)
    tensors = {}
    for file in model.glob("model*.safetensors"):
        tensors |= read_raw(file)
        file.unlink()
    shard_of = {name: "".join(name.split(".")[1:3]) + ".safetensors" for name in tensors}
    (model / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    for shard in ("layers0.safetensors", "layers2.safetensors", "layers4.safetensors"):
        write_raw(model / shard, {n: t for n, t in tensors.items() if shard_of[n] == shard})
    options = ["--checkpoint", model, "--suite", "moe"]
    assert quantcheck_json("run", *options)["passed"] >= 12
    assert "layers1" in quantcheck("run", *options, "--tier", "standard", status=2).stderr

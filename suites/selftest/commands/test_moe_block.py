"""`moe.block`, and what `--shapes-from` takes from a model's block."""

import json
import sys
from pathlib import Path

import pytest
from support import failures, quantcheck_json, shared

NUMPY_BLOCK = ["--impl", Path(__file__).with_name("numpy_block.py"), "--suite", "moe.block"]
SIZES = {"hidden_size": 64, "moe_intermediate_size": 32, "num_experts": 8, "num_experts_per_tok": 2}
INT4 = {
    "quant_method": "compressed-tensors",
    "config_groups": {"g": {"targets": ["Linear"], "weights": {"num_bits": 4, "group_size": 32}}},
}
FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic"}


def in_numpy(form, *options, status):
    pytest.importorskip("numpy")
    arguments = ["run", *NUMPY_BLOCK, "--set", f"v={form}", *options]
    return quantcheck_json(*arguments, status=status, env={"QUANTCHECK_PYTHON": sys.executable})


@pytest.mark.parametrize("form", ["scale-weights", "scale-sum"])
def test_a_router_that_rounds_at_every_step_raises_no_alarm(form):
    assert in_numpy(form, "--cases", 100, status=0)["passed"] == 100


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("no-scaling", "scaling factor is not applied"),
        ("scale-twice", "applied twice"),
        ("scale-all", "to the shared expert too"),
        ("always-renormalized", "not asked for"),
        ("no-bias", "bias for choosing"),
        ("bias-kept", None),
        ("no-groups", "groups are ignored"),
        ("group-by-best", "by their best expert"),
        ("no-shared", "left out"),
        ("no-gate", "gate is not applied"),
    ],
)
def test_a_fault_of_the_block_is_found_and_named(fault, cause):
    # A cause is withheld where the second case does not confirm it, so one seed may give none.
    for seed in (1, 2, 3):
        found = failures(in_numpy(fault, "--seed", seed, status=1))[0]
        assert found["kind"] == "wrong-values"
        if "cause" in found:
            break
    assert cause in found["cause"]["words"] if cause else "cause" not in found


def notes_for(suite, *options, **config):
    Path("config.json").write_text(json.dumps(SIZES | {"quantization_config": INT4} | config))
    report = quantcheck_json("run", "--shapes-from", "config.json", "--suite", suite, *options)
    assert report["skipped"] == 0
    return " ".join(report["properties"][0]["notes"])


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "glm4_moe", "n_group": 2, "topk_group": 1, "routed_scaling_factor": 1.8},
        {"model_type": "qwen3_next", "shared_expert_intermediate_size": 96},
        {"model_type": "olmoe", "hidden_act": "gelu"},
    ],
    ids=lambda config: config["model_type"],
)
def test_a_block_that_can_be_stated_has_nothing_put_in_its_place(config):
    assert notes_for("moe.real_block", **config) == ""


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"model_type": "deepseek_v4", "swiglu_limit": 10}, "which is sqrtsoftplus with a bias"),
        ({"model_type": "mimo_v2_flash"}, "where the model has no shared expert"),
        ({"model_type": "hunyuan_v1_moe", "num_experts_per_tok": [2]}, "a shared expert 32 wide"),
        ({"model_type": "longcat_flash"}, "parts that only longcat_flash has"),
        ({"model_type": "minimax_m3_vl"}, "the activation is silu, in place of"),
        ({"model_type": "mixtral", "quantization_config": FP8}, "the activations stay float"),
        ({"model_type": "novel_moe"}, "that of 'novel_moe' is not known"),
        ({"model_type": "mixtral", "quantization_config": None}, "names none that is known"),
    ],
)
def test_what_is_put_in_the_models_place_is_said(config, said):
    assert said in notes_for("moe.real_block", **config)


def test_the_experts_have_the_models_activation_and_their_own_scheme():
    groups = {"a": {"targets": ["re:.*self_attn.*"], "weights": {"num_bits": 8, "group_size": 64}}}
    groups["b"] = INT4["config_groups"]["g"] | {"targets": ["re:.*experts.*"]}
    config = SIZES | {"model_type": "gemma4_text"}
    config["quantization_config"] = INT4 | {"config_groups": groups}
    Path("config.json").write_text(json.dumps(config))
    options = ["--suite", "moe.real_sizes", "--mutant", "quantized-moe-hardcodes-swiglu"]
    report = quantcheck_json("run", "--shapes-from", "config.json", *options, status=1)
    params = failures(report)[0]["params"]
    assert (params["extra"], params["bits"]) == ("gelu-tanh", 4)


def test_experts_behind_a_latent_projection_have_its_width():
    config = SIZES | {"model_type": "novel_moe", "moe_latent_size": 32, "head_dim": 0}
    Path("config.json").write_text(json.dumps(config))
    report = quantcheck_json("run", "--shapes-from", "config.json", "--suite", "moe.real_sizes")
    assert report["properties"][0]["largest"]["hidden"] == 32


def test_each_published_config_gives_sizes():
    for config in shared("cases/configs").glob("*/*.json"):
        if config.name in ("config.json", "params.json"):
            options = ["--suite", "linear.real_sizes", "--shard", "999/999"]
            quantcheck_json("run", "--shapes-from", config.parent, *options, status=(0, 77))

"""Splits from a config alone, for architectures that are not known, and the ranks that fit."""

import json
import re
from pathlib import Path

import pytest
from audit_models import INT4, audit, errors, small_moe, unchecked

FP8 = {"quant_method": "fp8", "weight_block_size": [128, 128]}
EXPERTS = {"num_experts": 8, "moe_intermediate_size": 1024}
LINEAR = {"linear_num_key_heads": 8, "linear_key_head_dim": 128, "linear_value_head_dim": 128}
LATENT = {"kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 128, "v_head_dim": 128}
MAMBA = {"mamba_num_heads": 16, "mamba_head_dim": 64}
# It makes whole blocks on two ranks, and not on four.
ODD = 768


def config(settings=FP8, **changes):
    sizes = {
        "model_type": "novel",
        "hidden_size": 1024,
        "num_hidden_layers": 2,
        "num_attention_heads": 8,
        "intermediate_size": 1024,
        "quantization_config": settings,
    }
    Path("novel.json").write_text(json.dumps(sizes | changes))
    return "novel.json"


def offered(message):
    return re.search(r"fits (?:only )?(.*)\.$", message)[1].split()


@pytest.mark.parametrize(
    ("changes", "modules"),
    [
        ({"intermediate_size": ODD}, "0.mlp.up_proj 1.mlp.up_proj"),
        ({"intermediate_size": [1024, ODD]}, "1.mlp.up_proj"),
        ({"intermediate_size": 2 * ODD, "model_type": "qwen"}, "0.mlp.up_proj 1.mlp.up_proj"),
        ({**EXPERTS, "dense_intermediate_size": ODD, "moe_layer_freq": [1, 0]}, "1.mlp.up_proj"),
        ({**EXPERTS, "intermediate_size": ODD, "moe_layers_enum": "1"}, "0.mlp.up_proj"),
        ({**EXPERTS, "intermediate_size": ODD, "num_dense_layers": 1}, "0.mlp.up_proj"),
        ({**EXPERTS, "intermediate_size": ODD, "expert_layer_period": 2}, "1.mlp.up_proj"),
        (
            {**EXPERTS, "intermediate_size": ODD, "enable_moe_block": True},
            "0.mlp.up_proj 1.mlp.up_proj",
        ),
        (
            {**EXPERTS, "share_expert_dim": ODD, "first_k_dense_replace": 1},
            "1.mlp.shared_experts.up_proj",
        ),
        (
            {**MAMBA, "intermediate_size": ODD, "hybrid_override_pattern": "M-"},
            "1.mixer.up_proj",
        ),
        ({**MAMBA, "mamba_head_dim": 48, "attn_layer_indices": [1]}, "0.mamba.out_proj"),
        (
            {"mamba_expand": 1, "hidden_size": ODD, "head_dim": 128, "attn_layer_period": 2},
            "1.mamba.out_proj",
        ),
        ({"hidden_size": ODD, "head_dim": 128, "full_attn_idxs": [0]}, "1.conv.out_proj"),
        (
            {**LINEAR, "linear_num_value_heads": 6, "full_attention_interval": 2},
            "0.linear_attn.out_proj",
        ),
        (
            {"linear_attn_config": {"full_attn_layers": [1], "head_dim": 96}},
            "1.self_attn.o_proj",
        ),
        (
            {"num_attention_heads_per_layer": [8, 6], "num_key_value_heads": 2},
            "0.self_attn.o_proj 1.self_attn.o_proj",
        ),
        (
            {"layer_types": ["full_attention", "sliding_attention"], "swa_head_dim": 96},
            "1.self_attn.o_proj",
        ),
        ({**LATENT, "v_head_dim": 96}, "0.self_attn.o_proj 1.self_attn.o_proj"),
        (
            {"q_lora_rank": 256, "o_groups": 4, "o_lora_rank": 192},
            "0.self_attn.o_b_proj 1.self_attn.o_b_proj",
        ),
    ],
)
def test_each_size_that_a_config_states(changes, modules):
    found = errors(config(**changes), "--tp", 4)
    expected = set(modules.split())
    projection = modules.rsplit(".", 1)[1]
    assert {name.split("layers.")[1] for name in found if name.endswith(projection)} == expected
    assert {tuple(offered(message)) for message in found.values()} == {("--tp", "2")}
    audit("novel.json", "--tp", 2)


@pytest.mark.parametrize(
    ("changes", "asked", "fits"),
    [
        ({"moe_intermediate_size": 640}, "--tp 8", "--tp 8 --ep 8"),
        ({"moe_intermediate_size": ODD}, "--tp 8", "--tp 8 --ep 4"),
        ({"moe_intermediate_size": ODD, "n_shared_experts": 1}, "--tp 8 --ep 8", "--tp 2"),
        ({"num_experts": 6}, "--tp 4 --ep 4", "--tp 4"),
        ({"num_attention_heads": 7, "head_dim": 128}, "--tp 4", "--tp 1"),
    ],
)
def test_one_finding_names_ranks_that_fit(changes, asked, fits):
    findings = audit(config(**EXPERTS | changes), *asked.split(), status=1)
    (finding,) = (finding for finding in findings if finding["severity"] == "error")
    assert offered(finding["message"]) == fits.split()
    audit("novel.json", *fits.split())


@pytest.mark.parametrize(
    "entries",
    [
        ["re:.*block_sparse_moe.experts.*w[123]", "re:.*w1"],
        [r"re:.*feed_forward\.experts"],
        [f"net.layers.{n}.moe.experts" for n in range(2)],
        [f"layers.{n}.ffn.experts.{e}.w{p}" for n in range(2) for e in range(8) for p in "123"],
    ],
)
def test_modules_get_the_names_that_the_entries_use(entries):
    group = {"targets": ["Linear"], "weights": INT4}
    settings = {"format": "pack-quantized", "config_groups": {"group_0": group}}
    sizes = {**EXPERTS, "moe_intermediate_size": ODD}
    assert errors(config(settings, **sizes), "--tp", 4)
    audit(config({**settings, "ignore": entries}, **sizes), "--tp", 4)


def test_an_entry_with_other_names_leaves_a_doubt_only_where_it_matters():
    settings = {**FP8, "modules_to_not_convert": ["mixture.all_experts"]}
    path = config(settings, **EXPERTS | {"moe_intermediate_size": ODD})
    audit(path, "--tp", 2)
    assert "mixture.all_experts" in unchecked(path, "--tp", 4)


@pytest.mark.parametrize(
    ("changes", "word"),
    [
        ({"layer_types": ["wavelet", "full_attention"]}, "wavelet"),
        ({"n_specialists": 8, "moe_intermediate_size": 300}, "does not count"),
        ({"moe_config": {"width": 300}}, "moe_config"),
        ({"side_ffn_size": 300}, "side_ffn_size"),
        ({"block_auto_adjust_ff_dim": True}, "up_proj"),
    ],
)
def test_sizes_that_are_not_understood_are_no_pass(changes, word):
    assert word in unchecked(config(**changes), "--tp", 2)


def test_experts_that_are_stacked_in_modules_of_the_block():
    model = small_moe("fp8", "novel")
    for layer in range(1, 12):
        block = f"model.layers.{layer}.moe"
        model.remove(f"model.layers.{layer}.mlp")
        model.linear(f"{block}.gate", 4, 1024, "float")
        for name, size in {"gate": [11, 8], "up": [11, 8], "down": [8, 11]}.items():
            stack = f"{block}.{name}_proj"
            model.parameter(f"{stack}.weight", 4, *(128 * n for n in size), dtype="F8_E4M3")
            model.parameter(f"{stack}.weight_scale_inv", 4, *size, dtype="F32")
    assert offered(errors(model, "--tp", 2)[stack]) == ["--tp", "2", "--ep", "2"]
    audit(model, "--tp", 2, "--ep", 2)


def test_a_matrix_with_an_unknown_name_passes_if_it_splits_either_way():
    model = small_moe("fp8")
    model.linear("model.layers.0.self_attn.side", 256, 1024)
    assert audit(model, "--tp", 2, "--ep", 2) == []
    assert "side" in unchecked(model, "--tp", 4, "--ep", 4)

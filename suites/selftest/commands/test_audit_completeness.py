"""What a checkpoint lacks is named, and what an architecture does without is not."""

import re

import pytest
from audit_models import audit, errors, small_moe, unchecked

LAYER = "model.layers.5"
TYPES = ["qwen3_moe", "novel"]


def remove_everywhere(model, name):
    modules = {f"model.layers.{n}.{name}" for n in range(12)}
    present = {m for m in modules if any(t.startswith(f"{m}.") for t in model.tensors)}
    for module in present:
        model.remove(module)
    return present


def passes(model):
    return {finding["check"] for finding in audit(model)} <= {"not-checked"}


@pytest.mark.parametrize("model_type", TYPES)
@pytest.mark.parametrize(
    "name",
    [
        *(f"model.layers.{n}" for n in (0, 5, 11)),
        *(f"{LAYER}.mlp.experts.{n}" for n in (0, 2, 3)),
        *(f"{LAYER}.self_attn.{letter}_proj" for letter in "qkvo"),
        *(f"{LAYER}.mlp.experts.1.{name}_proj" for name in ("gate", "up", "down")),
        *(f"{LAYER}.{name}" for name in ("self_attn", "mlp", "mlp.gate")),
        "model.layers.0.mlp.down_proj",
        "model.embed_tokens",
        "lm_head",
    ],
)
def test_one_missing_module(model_type, name):
    model = small_moe("fp8", model_type)
    model.config["tie_word_embeddings"] = False
    model.remove(name)
    expected = {name}
    if (model_type, name) == ("qwen3_moe", f"{LAYER}.mlp"):
        expected = {f"{name}.experts", f"{name}.gate"}
    assert errors(model).keys() == expected

    folder = model.save("indexed", shards=3)
    assert errors(folder).keys() == expected
    for shard in folder.glob("*.safetensors"):
        shard.unlink()
    assert errors(folder).keys() == expected


@pytest.mark.parametrize("model_type", TYPES)
@pytest.mark.parametrize(
    "name", ["self_attn.o_proj", "self_attn.k_proj", "mlp.experts.3", "mlp.experts", "mlp.gate"]
)
def test_a_module_that_every_layer_lacks(model_type, name):
    model = small_moe("gptq", model_type)
    removed = remove_everywhere(model, name)
    assert errors(model).keys() == removed


def test_a_bias_that_is_left_is_not_the_module():
    model = small_moe()
    for module, left in [("self_attn.o_proj", "bias"), ("mlp.gate", "e_score_correction_bias")]:
        model.remove(f"{LAYER}.{module}")
        model.parameter(f"{LAYER}.{module}.{left}", 4)
    assert errors(model).keys() == {f"{LAYER}.self_attn.o_proj", f"{LAYER}.mlp.gate"}


def test_a_shared_expert_that_the_config_promises():
    model = small_moe("fp8", "glm4_moe")
    model.config["n_shared_experts"] = 1
    for layer in range(2, 12):
        model.feed_forward(f"model.layers.{layer}.mlp.shared_experts", 1408, 1024)
    assert errors(model).keys() == {"model.layers.1.mlp.shared_experts"}


@pytest.mark.parametrize("model_type", TYPES)
def test_stacked_experts(model_type):
    model = small_moe("fp8", model_type)
    experts = f"{LAYER}.mlp.experts"
    model.settings["modules_to_not_convert"] = [experts]
    model.remove(experts)
    model.parameter(f"{experts}.gate_up_proj", 4, 2816, 1024)
    assert errors(model).keys() == {f"{experts}.down_proj"}
    model.parameter(f"{experts}.down_proj", 3, 1024, 1408)
    assert "3 experts, but the config has 4" in errors(model)[f"{experts}.down_proj"]
    model.parameter(f"{experts}.down_proj", 4, 1024, 1408)
    assert passes(model)


@pytest.mark.parametrize(
    ("model_type", "config", "block", "names"),
    [
        (
            "deepseek_v3",
            {"kv_lora_rank": 512},
            "self_attn",
            "q_a_proj q_b_proj kv_a_proj_with_mqa kv_b_proj o_proj",
        ),
        ("qwen3_next", {}, "linear_attn", "in_proj_qkvz in_proj_ba conv1d out_proj"),
        ("novel", {}, "mamba", "in_proj out_proj"),
        ("novel", {}, "self_attn", "qkv_proj o_proj"),
    ],
)
def test_other_kinds_of_attention_are_whole_until_a_part_goes(model_type, config, block, names):
    def build(left_out):
        model = small_moe("fp8", model_type)
        model.config.update(config)
        remove_everywhere(model, "self_attn")
        for module in (f"model.layers.{n}.{block}.{p}" for n in range(12) for p in names.split()):
            model.linear(module, 1024, 1024, "float" if "conv" in module else None)
        model.remove(left_out)
        return model

    assert passes(build("nothing"))
    for name in names.split():
        assert errors(build(f"{LAYER}.{block}.{name}")).keys() == {f"{LAYER}.{block}.{name}"}


def test_what_an_architecture_may_do_without():
    """A tied head, gates in its experts, and keys and values in some layers."""
    model = small_moe("fp8", "novel")
    model.config["tie_word_embeddings"] = True
    model.remove("lm_head")
    for expert in range(4):
        remove_everywhere(model, f"mlp.experts.{expert}.gate_proj")
    model.remove(f"{LAYER}.self_attn.k_proj")
    model.remove(f"{LAYER}.self_attn.v_proj")
    assert passes(model)
    model.config["hidden_act"] = "silu"
    assert "gate projection" in unchecked(model)


def test_a_projection_with_a_row_for_each_expert_is_no_router():
    model = small_moe("fp8")
    model.linear(f"{LAYER}.self_attn.k_proj", 4, 1024)
    model.remove(f"{LAYER}.mlp.gate")
    assert errors(model).keys() == {f"{LAYER}.mlp.gate"}


def test_a_wrapped_model_is_told_from_its_other_layers():
    model = small_moe("fp8")
    model.config = {"model_type": "wrapper", "text_config": model.config}
    model.tensors = {f"language_model.{name}": tensor for name, tensor in model.tensors.items()}
    model.parameter("codec.layers.1.norm.weight", 8)
    assert passes(model)
    model.remove("language_model.model.layers.11")
    assert errors(model).keys() == {"language_model.model.layers.11"}


@pytest.mark.parametrize(
    ("old", "new", "word"),
    [("o_proj", "merge", "o_proj"), ("self_attn", "mix", "attention"), ("layers", "u", "layers")],
)
def test_names_that_are_not_known_are_neither_missing_nor_a_pass(old, new, word):
    model = small_moe("fp8", "novel")
    model.tensors = {re.sub(old, new, name): tensor for name, tensor in model.tensors.items()}
    assert word in unchecked(model)

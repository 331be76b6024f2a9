"""What a config promises beside its layers, and names that no engine would map."""

import json

import pytest
from audit_models import audit, errors, small_moe

ATTENTION = "model.layers.{}.self_attn"
STATIC_FP8 = {"num_bits": 8, "type": "float", "strategy": "tensor", "dynamic": False}


def the_error(model, *options):
    (finding,) = (f for f in audit(model, *options, status=1) if f["severity"] == "error")
    return finding


def renamed(model, rename):
    model.tensors = {rename(name): tensor for name, tensor in model.tensors.items()}
    return model


def multimodal(method="fp8"):
    model = small_moe(method)
    model.config = {
        "architectures": ["AnyForConditionalGeneration"],
        "quantization_config": model.config.pop("quantization_config"),
        "text_config": model.config,
        "vision_config": {"depth": 1},
    }
    model.settings["modules_to_not_convert"] = ["visual"]
    renamed(model, lambda name: name.replace("model.", "model.language_model."))
    for name in ["blocks.0.attn.qkv", "merger.linear_fc1", "merger.mlp.2"]:
        model.linear(f"model.visual.{name}", 384, 128, "float")
    return model


@pytest.mark.parametrize(
    ("method", "settings", "names", "status_without"),
    [
        ("compressed-tensors", {"kv_cache_scheme": STATIC_FP8}, ["k_scale", "v_scale"], 1),
        ("modelopt", {"kv_cache_quant_algo": "FP8"}, ["k_proj.k_scale", "v_proj.v_scale"], 0),
        ("fp8", {"kv_cache_scheme": "static"}, ["k_scale", "v_scale"], 0),
        (
            "quark",
            {"kv_cache_quant_config": {"*k_proj": {}}},
            ["k_proj.output_scale", "v_proj.output_scale"],
            0,
        ),
    ],
)
def test_the_scales_of_the_cache(method, settings, names, status_without):
    model = small_moe(method)
    model.settings.update(settings)
    (finding,) = audit(model, status=status_without)
    assert "no k_scale and no v_scale" in finding["message"]
    for layer in range(12):
        for name in names:
            model.parameter(f"{ATTENTION.format(layer)}.{name}", dtype="F32")
    assert audit(model) == []
    for layer, name in [(2, names[0]), (4, names[1]), (6, names[0]), (6, names[1])]:
        del model.tensors[f"{ATTENTION.format(layer)}.{name}"]
    assert {module: text.split(",")[0] for module, text in errors(model).items()} == {
        ATTENTION.format(2): "It has no k_scale",
        ATTENTION.format(4): "It has no v_scale",
        ATTENTION.format(6): "It has no k_scale and no v_scale",
    }


def test_a_dynamic_cache_has_no_scales():
    model = small_moe()
    model.settings["kv_cache_scheme"] = {**STATIC_FP8, "dynamic": True}
    assert audit(model) == []


@pytest.mark.parametrize(
    ("build", "old", "new"),
    [
        (small_moe, "model.", "_orig_mod.model."),
        (small_moe, "model.", "base_model.model.model."),
        (small_moe, "o_proj.", "o_proj.base_layer."),
        (multimodal, "model.", "model.language_model."),
        (multimodal, "model.visual.", "model.language_model.visual."),
        (multimodal, "model.", "vision_model.model."),
        (lambda: small_moe("fp8"), "model.", "module.model."),
        (lambda: small_moe("fp8"), "model.", "model.model."),
        (lambda: small_moe("fp8"), "embed_tokens", "embedding"),
    ],
)
def test_a_name_that_no_engine_would_map_is_one_finding(build, old, new):
    assert audit(build()) == []
    finding = the_error(renamed(build(), lambda name: name.replace(old, new, 1)))
    assert finding["check"] == "unknown-name"
    assert new in f"{finding['module']}."


def test_a_scale_that_an_excluded_module_kept():
    model = small_moe("modelopt")
    model.parameter("lm_head.input_scale", dtype="F32")
    assert "no place for its input_scale" in errors(model)["lm_head"]


def test_layers_that_are_stored_twice():
    model = multimodal()
    for name, tensor in list(model.tensors.items()):
        model.tensors[name.replace("model.language_model.l", "language_model.model.l")] = tensor
    assert "stored twice" in the_error(model)["message"]


@pytest.mark.parametrize(
    ("key", "extra"),
    [("num_hidden_layers", "model.layers.11"), ("num_experts", "model.layers.1.mlp.experts.3")],
)
def test_more_than_the_config_counts(key, extra):
    model = small_moe("fp8")
    model.config[key] -= 1
    assert extra in errors(model, check="unknown-name")


@pytest.mark.parametrize("method", ["gptq", "modelopt"])
@pytest.mark.parametrize(
    ("change", "module"),
    [
        ({"vocab_size": 500}, "lm_head"),
        ({"intermediate_size": 1024}, "model.layers.0.mlp.up_proj"),
        ({"moe_intermediate_size": 1536}, "model.layers.3.mlp.experts.2.down_proj"),
        ({"num_key_value_heads": 8}, "model.layers.3.self_attn.k_proj"),
    ],
)
def test_sizes_that_differ_from_the_config_s(method, change, module):
    model = small_moe(method)
    model.config.update(vocab_size=512, head_dim=128)
    assert audit(model) == []
    model.config.update(change)
    finding = the_error(model)
    assert module in [finding["module"], *finding["other_modules"]]


def test_a_tower_that_was_dropped():
    model = multimodal()
    model.remove("model.visual")
    assert "no vision tower" in the_error(model)["message"]
    model.config["language_model_only"] = True
    assert [finding["check"] for finding in audit(model)] == ["unmatched-entry"]


def test_a_tower_that_is_excluded_in_part():
    model = multimodal()
    model.settings["modules_to_not_convert"] = ["model.visual.blocks"]
    assert errors(model).keys() == {f"model.visual.merger.{n}" for n in ["linear_fc1", "mlp.2"]}


def test_draft_layers_that_were_dropped_are_a_warning():
    model = small_moe()
    model.config["num_nextn_predict_layers"] = 1
    (finding,) = audit(model)
    assert "multi-token prediction" in finding["message"]


def test_norms_and_the_bias_for_choosing():
    model = small_moe("fp8")
    model.config["topk_method"] = "noaux_tc"
    model.parameter("model.norm.weight", 1024)
    for layer in range(12):
        model.parameter(f"model.layers.{layer}.post_attention_layernorm.weight", 1024)
        model.parameter(f"{ATTENTION.format(layer)}.q_norm.weight", 128)
        if layer > 0:
            model.parameter(f"model.layers.{layer}.mlp.gate.e_score_correction_bias", 4)
    assert audit(model) == []
    model.remove("model.norm")
    model.remove(f"{ATTENTION.format(3)}.q_norm")
    del model.tensors["model.layers.5.mlp.gate.e_score_correction_bias"]
    assert errors(model).keys() == {
        "model.norm",
        f"{ATTENTION.format(3)}.q_norm",
        "model.layers.5.mlp.gate",
    }


def test_the_shared_expert_of_an_unknown_architecture():
    model = small_moe("fp8", "novel")
    model.config["num_shared_experts"] = 1
    assert "no module is named like one" in audit(model)[-1]["message"]
    for layer in range(2, 12):
        model.feed_forward(f"model.layers.{layer}.share_expert", 1408, 1024)
    assert errors(model).keys() == {"model.layers.1.share_expert"}


def test_float_weights_under_a_config_that_was_kept():
    model = small_moe("fp8")
    model.make_float("model")
    (finding,) = audit(model, status=1)
    assert "remove the quantization_config" in finding["message"]
    assert "fix" not in finding


def test_a_config_that_overrules_the_right_settings():
    model = small_moe("modelopt")
    right = {"quantization": model.settings}
    model.config["quantization_config"] = small_moe("fp8").settings
    folder = model.save()
    (folder / "hf_quant_config.json").write_text(json.dumps(right))
    assert "hf_quant_config.json states another method" in the_error(folder)["message"]


def test_a_lost_shard_is_one_finding():
    model = small_moe("fp8")
    model.config["tie_word_embeddings"] = False
    model.settings["modules_to_not_convert"] = ["model.layers.11.mlp.gate"]
    for name in ["layers.2", "layers.9.mlp.experts.3", "layers.10", "layers.11"]:
        model.remove(f"model.{name}")
    model.remove("lm_head")
    (finding,) = audit(model, status=1)
    assert "no layers 2 and 10 to 11" in finding["message"]
    assert {"model.layers.9.mlp.experts.3", "lm_head"} < set(finding["other_modules"])

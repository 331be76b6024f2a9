"""Checkpoints in their publishers' own forms, and formats of which only the tensors are known."""

import json
import re

import pytest
from audit_models import SETTINGS, audit, errors, small_moe, unchecked, write_sparse
from support import quantcheck

PARAMS = {
    "dim": 1024,
    "n_layers": 12,
    "hidden_dim": 2048,
    "n_heads": 8,
    "n_kv_heads": 2,
    "head_dim": 128,
    "moe": {"num_experts": 4, "expert_hidden_dim": 1408, "first_k_dense_replace": 1},
}
CONSOLIDATED = {
    r"^model\.": "",
    "embed_tokens": "tok_embeddings",
    "lm_head": "output",
    "input_layernorm": "ffn_norm",
    r"self_attn\.(.)_proj": r"attention.w\1",
    r"mlp\.(experts|gate)\.": r"\1.",
    "mlp": "feed_forward",
    "gate_proj": "w1",
    "down_proj": "w2",
    "up_proj": "w3",
}
O_PROJ = "model.layers.1.self_attn.o_proj"


def consolidated(model, params, without="nothing"):
    """Adds the model, in Mistral's form, to the folder that it has in transformers'."""
    folder = model.save()
    tensors = {}
    for name, tensor in model.tensors.items():
        renamed = name
        for old, new in CONSOLIDATED.items():
            renamed = re.sub(old, new, renamed)
        if not renamed.startswith(without):
            tensors[renamed] = tensor
    write_sparse(folder / "consolidated.safetensors", tensors)
    (folder / "params.json").write_text(json.dumps(PARAMS | params))
    return folder


@pytest.mark.parametrize("keeps_config", [False, True])
def test_params_json_describes_the_consolidated_weights(keeps_config):
    """Its entries have the names that engines give, as Mistral's own do."""
    model = small_moe()
    model.config["tie_word_embeddings"] = False
    model.make_float(O_PROJ)
    model.settings["ignore"] += [O_PROJ]
    params = {"quantization_config": model.config.pop("quantization_config")}

    def saved(without="nothing"):
        folder = consolidated(model, params, without)
        (folder / "model.safetensors").unlink()
        if not keeps_config:
            (folder / "config.json").unlink()
        return folder

    assert {finding["check"] for finding in audit(saved())} <= {"not-checked"}
    for name in ["layers.3", "layers.3.attention.wk", "layers.3.experts.2", "tok_embeddings"]:
        assert errors(saved(f"{name}.")).keys() == {name}
    folder = saved()
    assert "layers.1.experts.0.w2" in errors(folder, "--tp", 2)
    (folder / "consolidated.safetensors").unlink()
    assert "--tp 2 --ep 2" in errors(folder / "params.json", "--tp", 2).popitem()[1]


def test_of_a_model_in_both_forms_that_of_transformers_is_read():
    model = small_moe()
    folder = consolidated(model, {"quantization": {"qformat_weight": "fp8_e4m3"}}, "layers.3.")
    index = {"weight_map": {"output.weight": "consolidated.safetensors"}}
    (folder / "consolidated.safetensors.index.json").write_text(json.dumps(index))
    assert audit(folder) == []


def test_mistral_s_own_fp8():
    model = small_moe("fp8")
    for name in model.sizes:
        if model.tensors.pop(f"{name}.weight_scale_inv", None):
            model.parameter(f"{name}.qscale_weight")
            model.parameter(f"{name}.qscale_act")
    del model.tensors[f"{O_PROJ}.qscale_act"]
    folder = consolidated(model, {"quantization": {"qformat_weight": "fp8_e4m3"}})
    for name in ["config.json", "model.safetensors"]:
        (folder / name).unlink()
    assert errors(folder, check="missing-tensor").keys() == {"layers.1.attention.wo"}
    (folder / "params.json").write_text(json.dumps({**PARAMS, "n_heads": "8"}))
    assert "n_heads" in quantcheck("audit", folder, status=2).stderr


@pytest.mark.parametrize(("model_type", "is_read"), [("novel", True), ("qwen3_moe", False)])
def test_a_scale_under_deepseek_s_name(model_type, is_read):
    model = small_moe("fp8", model_type)
    model.tensors = {n.replace("weight_scale_inv", "scale"): t for n, t in model.tensors.items()}
    if is_read:
        audit(model)
        model.parameter(f"{O_PROJ}.scale", 8, 4, dtype="F32")
        assert errors(model).keys() == {O_PROJ}
    else:
        assert "variant" in unchecked(model)


def test_the_experts_of_an_fp8_model_that_modelopt_quantized_again():
    model = small_moe("fp8")
    for name, size in list(model.sizes.items()):
        if ".experts." in name:
            model.remove(name)
            model.linear(name, *size, "modelopt")
    assert errors(model)
    model.settings["quantized_layers"] = {
        f"model.layers.{layer}.mlp.experts": SETTINGS["modelopt"] for layer in range(1, 12)
    }
    assert audit(model, "--tp", 2) == []


def repacked(settings, tensors_of):
    model = small_moe("fp8")
    model.config = {**model.config, "quantization_config": None, **settings}
    for name, size in model.sizes.items():
        if model.tensors.pop(f"{name}.weight_scale_inv", None):
            model.tensors |= {f"{name}.{suffix}": t for suffix, t in tensors_of(*size).items()}
    return model


def mlx_tensors(outputs, inputs, bits=4):
    table = "BF16", [outputs, inputs // 64]
    return {"weight": ("U32", [outputs, inputs * bits // 32]), "scales": table, "biases": table}


def test_mlx():
    settings = {"bits": 4, "group_size": 64}
    model = repacked({"quantization": settings}, mlx_tensors)
    model.tensors |= {f"model.embed_tokens.{s}": t for s, t in mlx_tensors(512, 1024).items()}
    model.make_float("model.layers.1.self_attn.q_proj")
    assert audit(model, "--tp", 2) == []
    model.tensors |= {f"{O_PROJ}.{s}": t for s, t in mlx_tensors(1024, 1024, 6).items()}
    assert errors(model).keys() == {O_PROJ}
    settings[O_PROJ] = {"bits": 6, "group_size": 64}
    assert audit(model) == []
    del model.tensors[f"{O_PROJ}.biases"]
    assert "no biases" in errors(model)[O_PROJ]
    settings[O_PROJ]["mode"] = "novel"
    assert "novel" in unchecked(model)


def test_the_int8_of_bitsandbytes():
    settings = {"quant_method": "bitsandbytes", "load_in_8bit": True}
    model = repacked(
        {"quantization_config": settings},
        lambda outputs, inputs: {"weight": ("I8", [outputs, inputs]), "SCB": ("F32", [outputs])},
    )
    assert audit(model, "--tp", 2) == []
    model.parameter(f"{O_PROJ}.SCB", 512, dtype="F32")
    assert "needs float32 [1024]" in errors(model)[O_PROJ]

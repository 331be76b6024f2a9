"""What public checkpoints look like, on which the audit must raise no false alarm."""

import json

import pytest
from audit_models import METHODS, MXFP4, Model, audit, errors, modules_of, small_moe
from support import SOURCE, quantcheck, quantcheck_json, shared

CONFIGS = sorted(p.name for p in (SOURCE.parent / "shared" / "configs").glob("*") if p.is_dir())


def published(name, method):
    return Model(method, json.loads(shared(f"configs/{name}/config.json").read_text()))


def in_part(model, *options):
    """The findings on a model of which only a few modules are there, other than that."""
    return [f for f in audit(model, *options, status=1) if f["check"] != "missing-module"]


def add_vision_tower(model, tower="model.visual", width=1024):
    model.parameter(f"{tower}.patch_embed.proj.weight", width, 3, 2, 16, 16)
    model.parameter(f"{tower}.pos_embed.weight", 2304, width)
    for block in range(2):
        prefix = f"{tower}.blocks.{block}"
        model.parameter(f"{prefix}.norm1.weight", width)
        model.parameter(f"{prefix}.attn.qkv.bias", 3 * width)
        model.linear(f"{prefix}.attn.qkv", 3 * width, width, "float")
        model.linear(f"{prefix}.attn.proj", width, width, "float")
        model.linear(f"{prefix}.mlp.linear_fc1", 4304, width, "float")


@pytest.mark.parametrize("name", CONFIGS or ["absent"])
def test_a_config_alone_has_no_error_and_says_what_was_not_checked(name):
    findings = audit(shared(f"configs/{name}"))
    assert {finding["check"] for finding in findings} == {"not-checked"}


@pytest.mark.parametrize("name", ["ct-w4a16-g32-sym", "ct-w4a16-g64-asym-excluded"])
def test_the_library_s_checkpoints_are_clean(name):
    report = quantcheck_json("audit", shared(f"checkpoints/{name}"))
    assert report["findings"] == []
    assert report["quantized_modules"] >= 16


def test_a_config_alone_tells_which_splits_work():
    config = shared("configs/Qwen__Qwen3-30B-A3B-FP8/config.json")
    audit(config, "--tp", 2)
    assert "[192, 2048]" in errors(config, "--tp", 4)["model.layers.0.mlp.experts.0.up_proj"]
    audit(config, "--tp", 8, "--ep", 4)
    for name in ["deepseek-ai__DeepSeek-V3", "moonshotai__Kimi-K2.5", "openai__gpt-oss-120b"]:
        audit(shared(f"configs/{name}/config.json"), "--tp", 8)


@pytest.mark.parametrize(
    ("name", "method"),
    [("Qwen__Qwen3.5-35B-A3B-GPTQ-Int4", "gptq"), ("nvidia__Qwen3.5-122B-A10B-NVFP4", "modelopt")],
)
def test_linear_attention_a_tower_and_a_draft_layer(name, method):
    model = published(name, method)
    hidden = model.config["text_config"]["hidden_size"]
    width = model.config["text_config"]["moe_intermediate_size"]
    add_vision_tower(model)
    model.parameter("model.language_model.embed_tokens.weight", 248320, hidden)
    model.linear("lm_head", 248320, hidden, "float")
    model.linear("mtp.fc", hidden, 2 * hidden, "float")
    model.feed_forward("mtp.layers.0.mlp.experts.0", 512, hidden, "float")
    for number, kind in enumerate(model.config["text_config"]["layer_types"]):
        layer = f"model.language_model.layers.{number}"
        if kind == "linear_attention":
            model.parameter(f"{layer}.linear_attn.A_log", 32)
            model.parameter(f"{layer}.linear_attn.conv1d.weight", 8192, 1, 4)
            model.linear(f"{layer}.linear_attn.in_proj_qkv", 8192, hidden, "float")
            model.linear(f"{layer}.linear_attn.in_proj_a", 32, hidden, "float")
        else:
            model.linear(f"{layer}.self_attn.k_proj", 512, hidden, "float")
            model.parameter(f"{layer}.self_attn.k_proj.k_scale", dtype="F32")
            model.parameter(f"{layer}.self_attn.v_proj.v_scale", dtype="F32")
        model.linear(f"{layer}.mlp.gate", 256, hidden, "float")
        model.linear(f"{layer}.mlp.shared_expert_gate", 1, hidden, "float")
        model.feed_forward(f"{layer}.mlp.shared_expert", width, hidden, "float")
        model.feed_forward(f"{layer}.mlp.experts.0", width, hidden)
    assert in_part(model, "--tp", 2) == []


def test_latent_attention_with_no_list_at_all():
    model = published("deepseek-ai__DeepSeek-V3", "fp8")
    model.linear("lm_head", 129280, 7168, "float")
    for layer in ["model.layers.3", "model.layers.61"]:
        model.linear(f"{layer}.self_attn.q_a_proj", 1536, 7168)
        model.linear(f"{layer}.self_attn.kv_a_proj_with_mqa", 576, 7168)
        model.linear(f"{layer}.self_attn.kv_b_proj", 32768, 512)
        model.linear(f"{layer}.mlp.gate", 256, 7168, "float")
        model.parameter(f"{layer}.mlp.gate.e_score_correction_bias", 256, dtype="F32")
        model.feed_forward(f"{layer}.mlp.experts.0", 2048, 7168)
    model.parameter("model.layers.61.embed_tokens.weight", 129280, 7168)
    model.linear("model.layers.61.eh_proj", 7168, 14336, "float")
    model.linear("model.layers.61.shared_head.head", 129280, 7168, "float")
    assert in_part(model, "--tp", 16) == []

    model.make_float("model.layers.61")
    assert all("speculative" in finding["message"] for finding in in_part(model))


def test_entries_that_name_a_bare_router_and_a_parameter():
    model = published("MiniMaxAI__MiniMax-M2.7", "fp8")
    block = "model.layers.0.block_sparse_moe"
    model.linear("lm_head", 200064, 3072, "float")
    model.linear(f"{block}.gate", 256, 3072, "float")
    model.parameter(f"{block}.e_score_correction_bias", 256, dtype="F32")
    model.linear(f"{block}.experts.0.w1", 1536, 3072)
    model.linear("model.layers.0.self_attn.o_proj", 3072, 6144)
    assert in_part(model) == []


def test_stacked_mxfp4_experts():
    model = published("openai__gpt-oss-120b", "float")
    layer = "model.layers.0"
    model.parameter("model.embed_tokens.weight", 201088, 2880)
    model.linear("lm_head", 201088, 2880)
    model.linear(f"{layer}.self_attn.q_proj", 4096, 2880)
    model.parameter(f"{layer}.self_attn.sinks", 64)
    model.linear(f"{layer}.mlp.router", 128, 2880)
    for name, outputs in {"gate_up_proj": 5760, "down_proj": 2880}.items():
        stacked = f"{layer}.mlp.experts.{name}"
        model.parameter(f"{stacked}_blocks", 128, outputs, 90, 16, dtype="U8")
        model.parameter(f"{stacked}_scales", 128, outputs, 90, dtype="U8")
        model.parameter(f"{stacked}_bias", 128, outputs)
    assert in_part(model, "--tp", 2, "--ep", 2) == []
    assert "[2880, 360]" in in_part(model, "--tp", 8)[0]["message"]
    model.parameter(f"{stacked}_scales", 64, 2880, 90, dtype="U8")
    assert errors(model, check="misshapen-tensor").keys() == {stacked}


def test_experts_stacked_inputs_first():
    model = small_moe("fp8")
    stacked = "model.layers.1.mlp.experts.down_proj"
    model.remove("model.layers.1.mlp.experts")
    model.parameter(stacked, 4, 1408, 1024, dtype="F8_E4M3")
    model.parameter(f"{stacked}_scale_inv", 4, 11, 8, dtype="F32")
    assert in_part(model) == []
    assert "[1024, 704]" in errors(model, "--tp", 2)[stacked]


@pytest.mark.parametrize("method", METHODS)
def test_tensors_that_are_no_linear_weights(method):
    model = small_moe(method)
    attention = "model.layers.0.self_attn"
    model.parameter(f"{attention}.q_proj.bias", 1024)
    model.parameter(f"{attention}.k_scale", dtype="F32")
    model.parameter(f"{attention}.k_proj.output_scale", dtype="F32")
    model.parameter(f"{attention}.q_norm.weight", 8, 128)
    model.parameter(f"{attention}.rotary_emb.freqs_cis", 64, 64, dtype="C64")
    model.parameter("model.layers.0.mlp.act.scales", 2048)
    model.parameter("model.embeddings.position_ids", 1, 512, dtype="I64")
    assert audit(model) == []


@pytest.mark.parametrize(("method", "status"), [("gptq", 0), ("fp8", 0), ("quark", 1)])
def test_an_unlisted_tower_is_an_error_only_where_every_linear_is_quantized(method, status):
    model = small_moe(method)
    add_vision_tower(model)
    named = [name for finding in audit(model, status=status) for name in modules_of(finding)]
    assert len(named) == (0 if method == "gptq" else 6)


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("hf-fp8-glob", 1),
        ("hf-fp8-regex", 0),
        ("hf-fp8-fp4-experts", 0),
        ("mtp", 0),
        ("ct-frozen", 77),
        ("ct-hadamard", 77),
        ("ct-output-activations", 77),
        ("gptqmodel-fp8-block", 77),
    ],
)
def test_what_other_libraries_wrote(name, status):
    report = quantcheck_json("audit", shared(f"cases/misread/{name}"), status=status)
    assert report["errors"] == (status == 1)


def folders(name):
    return sorted(p.name for p in (SOURCE.parent / "shared/cases" / name).glob("*/")) or ["absent"]


@pytest.mark.parametrize("name", folders("configs"))
def test_a_recent_config_is_checked_with_its_splits(name):
    findings = audit(shared(f"cases/configs/{name}"), "--tp", 4)
    # Engines pad the experts of gpt-oss.
    assert {f["check"] for f in findings} - {"not-checked"} == (
        {"split"} if "gpt-oss" in name else set()
    )


@pytest.mark.parametrize("name", folders("headers"))
def test_a_few_layers_of_a_recent_model_lack_only_the_others(name):
    findings = audit(shared(f"cases/headers/{name}"), "--tp", 4, status=1)
    assert [finding["check"] for finding in findings if finding["severity"] == "error"] == [
        "missing-module"
    ]


@pytest.mark.parametrize("name", folders("reports"))
def test_a_public_report_is_named_and_its_twin_passes(name):
    folder = shared(f"cases/reports/{name}")
    expected = json.loads((folder / "expect.json").read_text())
    faulty = folder / "faulty" / expected.get("file", "")
    assert expected["names"] in quantcheck("audit", faulty, *expected["args"], status=1).stdout
    quantcheck("audit", folder / "healthy", *expected["args"])


def test_the_quark_reports():
    """A vision qkv listed by its fused name, and a layer's experts listed one by one."""
    config = {"model_type": "qwen3_vl_moe", "num_attention_heads": 64, "hidden_size": 4096}
    config["quantization_config"] = {
        "quant_method": "quark",
        "global_quant_config": {"weight": MXFP4},
    }
    model = Model("quark", config)
    qkv, expert = "model.visual.blocks.0.attn.qkv", "model.language_model.layers.3.mlp.experts.0"
    model.linear(qkv, 3072, 1024, "float")
    model.feed_forward(expert, 2048, 4096, "float")

    found = errors(model, "--tp", 8)
    assert "[128, 512] against float [128, 1024]" in found[qkv]
    assert "[4096, 128] against float [4096, 256]" in found[f"{expert}.down_proj"]
    per_expert = [f"model.layers.3.mlp.experts.0.{name}_proj" for name in ["gate", "up", "down"]]
    model.settings["exclude"] = ["visual.blocks.0.attn.qkv_proj", *per_expert]
    assert [finding["check"] for finding in in_part(model, "--tp", 8)] == ["not-checked"]

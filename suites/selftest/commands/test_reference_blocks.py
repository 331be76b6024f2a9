"""`reference` and `run --checkpoint` are right on a MoE block, or refuse it and name the cause."""

import importlib
import json
import math
import random
from pathlib import Path

import pytest
from support import SOURCE, failures, quantcheck, quantcheck_json, shared
from tensor_files import packed, read_raw, relative_l2, values_of, write_raw

BLOCK = "model.layers.0.mlp"
EXPERTS, SIZE = 4, 32
CONFIG, WEIGHTS = Path("model/config.json"), Path("model/model.safetensors")
TOKEN = [math.sin(i) for i in range(SIZE)]
ROUTING = {3: 0.75, 1: 0.5}
# Large enough to decide the choice. Of two groups, the second is the better.
CHOICE_BIAS = [9, -9, 3, 2]


def matrix(name, rows=SIZE):
    draw = random.Random(name)
    return [[draw.randint(-32, 32) / 128 for _ in range(SIZE)] for _ in range(rows)]


def stored(rows):
    return packed("F32", [len(rows), SIZE], [value for row in rows for value in row])


def times(rows, x):
    return [sum(a * b for a, b in zip(row, x, strict=True)) for row in rows]


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def experts_of(block):
    names = [f"{e}.{p}_proj" for e in range(EXPERTS) for p in ("gate", "up", "down")]
    return {f"{block}.experts.{name}.weight": stored(matrix(name)) for name in names}


def write_block(model_type, tensors=(), *, block=BLOCK, router="gate", **settings):
    CONFIG.parent.mkdir()
    sizes = {"hidden_size": SIZE, "num_experts": EXPERTS, "num_experts_per_tok": 2}
    CONFIG.write_text(json.dumps({"model_type": model_type} | sizes | settings))
    others = {f"{router}.weight": stored(matrix("router", EXPERTS))} | dict(tensors)
    write_raw(WEIGHTS, experts_of(block) | {f"{block}.{n}": t for n, t in others.items()})


def expected(routing, activation=lambda g: g * sigmoid(g)):
    total = [0.0] * SIZE
    for expert, weight in routing.items():
        gate, up = (times(matrix(f"{expert}.{p}_proj"), TOKEN) for p in ("gate", "up"))
        inner = [activation(g) * u for g, u in zip(gate, up, strict=True)]
        output = times(matrix(f"{expert}.down_proj"), inner)
        total = [t + weight * o for t, o in zip(total, output, strict=True)]
    return total


def reference(routing=None, *, layer=0, status=0):
    """The output, or the refusal's message."""
    hidden = json.loads(CONFIG.read_text())
    hidden = hidden.get("text_config", hidden)["hidden_size"]
    inputs = {"hidden_states": packed("F64", [1, hidden], TOKEN * (hidden // SIZE))}
    if routing:
        inputs["topk_ids"] = packed("I64", [1, len(routing)], list(routing))
        inputs["topk_weights"] = packed("F64", [1, len(routing)], list(routing.values()))
    write_raw(Path("in"), inputs)
    return reference_on("model", layer, "in", status)


def reference_on(model, layer, inputs, status=0):
    options = ["--layer", layer, "--input", inputs, "--out", "out"]
    result = quantcheck("reference", model, *options, status=status)
    return result.stderr if result.returncode else values_of(read_raw(Path("out"))["moe_output"])


def assert_both_refuse(cause, layer=0):
    assert cause in reference(ROUTING, layer=layer, status=2)
    assert cause in quantcheck("run", "--checkpoint", "model", status=2).stderr


def routing_by(score, *, renormalize, chosen=None, scaling=1):
    scores = [score(logit) for logit in times(matrix("router", EXPERTS), TOKEN)]
    chosen = chosen or sorted(range(EXPERTS), key=scores.__getitem__)[-2:]
    over = chosen if renormalize else range(EXPERTS) if score is math.exp else []
    return {e: scaling * scores[e] / (sum(scores[i] for i in over) or 1) for e in chosen}


SOFTMAX = routing_by(math.exp, renormalize=False)
RENORMALIZED = routing_by(math.exp, renormalize=True)


@pytest.mark.parametrize(
    ("model_type", "settings", "bias", "routing"),
    [
        ("qwen3_moe", {}, None, SOFTMAX),
        ("qwen3_moe", {"norm_topk_prob": True}, None, RENORMALIZED),
        ("mellum", {}, None, RENORMALIZED),
        ("minimax", {}, None, RENORMALIZED),
        ("qwen3_vl_moe_text", {}, None, RENORMALIZED),
        ("jamba", {"router": "router"}, None, SOFTMAX),
        ("cohere2_moe", {"norm_topk_prob": False}, None, RENORMALIZED),
        (
            "cohere2_moe",
            {"expert_selection_fn": "sigmoid", "norm_topk_prob": False},
            None,
            routing_by(sigmoid, renormalize=False),
        ),
        ("lfm2_moe", {"use_expert_bias": False}, None, routing_by(sigmoid, renormalize=True)),
        (
            "lfm2_moe",
            {"routed_scaling_factor": 3},
            "expert_bias",
            routing_by(sigmoid, renormalize=True, chosen=[0, 2], scaling=3),
        ),
        (
            "minimax_m2",
            {"scoring_func": "sigmoid", "use_routing_bias": True},
            "e_score_correction_bias",
            routing_by(sigmoid, renormalize=True, chosen=[0, 2]),
        ),
        (
            "beam",
            {"n_group": 2, "topk_group": 1},
            "gate.e_score_correction_bias",
            routing_by(sigmoid, renormalize=True, chosen=[2, 3], scaling=2.5),
        ),
    ],
)
def test_each_architecture_routes_in_its_own_way(model_type, settings, bias, routing):
    tensors = {bias: packed("F32", [EXPERTS], CHOICE_BIAS)} if bias else {}
    write_block(model_type, tensors, **settings)
    assert relative_l2(reference(), expected(routing)) < 1e-5


def test_a_router_that_is_not_known_needs_the_routing_given():
    write_block("zaya")
    assert "give topk_ids" in reference(status=2)
    assert relative_l2(reference(ROUTING), expected(ROUTING)) < 1e-6


def test_the_activation_is_read_from_the_architectures_own_key():
    norm = {"input_layernorm.weight": packed("F32", [SIZE], [1] * SIZE)}
    write_block("gemma4_text", norm, block="model.layers.0", hidden_activation="gelu")
    gelu = expected(ROUTING, lambda g: g * (1 + math.erf(g / math.sqrt(2))) / 2)
    assert relative_l2(reference(ROUTING), gelu) < 1e-6
    assert quantcheck_json("run", "--suite", "moe", "--checkpoint", "model")["passed"] > 0


@pytest.mark.parametrize(
    ("model_type", "cause"), [("novel_moe", "novel_moe"), (None, "model_type")]
)
def test_an_unknown_architecture_is_refused(model_type, cause):
    write_block(model_type)
    assert_both_refuse(cause)


@pytest.mark.parametrize(
    "name",
    [
        "latent_proj.weight",
        "experts.post_norm.weight",
        "experts.1.down_proj.rotation.weight",
        "experts.1.up_proj.weight_scale",
        f"experts.{EXPERTS}.up_proj.weight",
    ],
)
def test_a_tensor_that_was_not_read_is_named(name):
    write_block("qwen3_moe", {name: packed("F32", [1], [2])})
    assert_both_refuse(f"{BLOCK}.{name}")


def test_a_tensor_of_the_router_that_was_not_read_is_named():
    write_block("qwen3_moe", {"expert_bias": packed("F32", [EXPERTS], CHOICE_BIAS)})
    assert f"{BLOCK}.expert_bias" in reference(status=2)


def test_shared_experts_are_not_dropped_where_the_routing_is_given():
    names = [f"{p}_proj" for p in ("gate", "up", "down")]
    copy_of_first = {f"shared_mlp.{name}.weight": stored(matrix(f"0.{name}")) for name in names}
    write_block("hunyuan_v1_moe", copy_of_first)
    assert relative_l2(reference(ROUTING), expected(ROUTING | {0: 1})) < 1e-6
    assert quantcheck_json("run", "--suite", "moe", "--checkpoint", "model")["passed"] > 0


def test_a_shared_expert_that_the_config_promises_must_be_there():
    write_block("deepseek_v3")
    assert "shared expert" in reference(ROUTING, status=2)


@pytest.mark.parametrize(
    ("model_type", "key", "value"),
    [
        ("qwen3_moe", "hidden_activation", "gelu"),
        ("qwen3_moe", "swiglu_alpha", 1.702),
        ("qwen3_moe", "swiglu_limit", 1),
        ("qwen3_moe", "swiglu_limits", [1]),
        ("qwen3_moe", "num_local_experts", 2),
        ("lfm2_moe", "hidden_act", "gelu"),
    ],
)
def test_a_key_that_bears_on_the_experts_is_understood(model_type, key, value):
    write_block(model_type, **{key: value})
    assert_both_refuse(key)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("norm_topk_prob", False),
        ("n_group", 2),
        ("router_logits_softcap", 1),
        ("moe_output_scale", 2),
        ("shared_expert_intermediate_size", 8),
    ],
)
def test_a_key_that_bears_on_the_block_is_understood(key, value):
    write_block("mixtral", **{key: value})
    assert key in reference(status=2)


def test_keys_that_do_not_bear_on_the_result_are_let_be():
    settings = {
        "router_aux_loss_coef": 0.01,
        "output_router_logits": True,
        "shared_expert_intermediate_size": 0,
        "scoring_func": "softmax",
        "routed_scaling_factor": 1,
        "swiglu_limit": None,
        "top_k": 50,
        "novel_rope": 3,
    }
    write_block("qwen3_moe", **settings)
    assert relative_l2(reference(), expected(SOFTMAX)) < 1e-6


def generate(layout):
    quantcheck(
        "generate", "--layout", layout, "--family", "qwen3_moe", "--seed", 1, "--out", "model"
    )


def set_in_quantization(path, value):
    config = json.loads(CONFIG.read_text())
    *parents, key = path.split(".")
    place = config["quantization_config"]
    for parent in parents:
        place = place[parent]
    place[key] = value
    CONFIG.write_text(json.dumps(config))


def rotation(location):
    return {"config_groups": {"R": {"type": "hadamard", "apply": [{"location": location}]}}}


@pytest.mark.parametrize(
    ("layout", "path", "value"),
    [
        ("compressed-tensors-int4", "transform_config", rotation("input")),
        ("compressed-tensors-int4", "config_groups.group_0.output_activations", {"num_bits": 4}),
        ("compressed-tensors-int4", "config_groups.group_0.weights.codebook", "nf4"),
        ("gptq-v1", "rotation", "hadamard"),
        ("awq", "backend", "llm-awq"),
        ("fp8-block", "weight_scale_semantics", "logarithm"),
        ("fp8-channel", "novel", True),
        ("quark-fp8", "global_quant_config.output_tensors", {"is_dynamic": True}),
        ("quark-mxfp4", "algo_config", [{"name": "rotation"}]),
        ("modelopt-nvfp4", "pre_quant_scale", True),
    ],
)
def test_a_quantization_setting_that_is_not_known_is_named(layout, path, value):
    generate(layout)
    set_in_quantization(path, value)
    assert_both_refuse(path, layer=1)


def test_a_setting_in_a_file_beside_the_config_counts():
    generate("gptq-v1")
    Path("model/quantize_config.json").write_text('{"bits": 4, "adapter": {"name": "lora"}}')
    assert_both_refuse("adapter", layer=1)


def test_settings_that_leave_the_stored_weights_alone_are_let_be():
    generate("compressed-tensors-int4")
    plain = reference(layer=1)
    set_in_quantization("transform_config", rotation("weight_input"))
    set_in_quantization("producer", {"name": "me"})
    set_in_quantization("novel", None)
    assert reference(layer=1) == plain


def edit_block_scales(change):
    tensors = read_raw(WEIGHTS)
    for name, tensor in tensors.items():
        if name.endswith("weight_scale_inv"):
            tensors[name] = packed("F32", tensor[1], [change(s) for s in values_of(tensor)])
    write_raw(WEIGHTS, tensors)


def test_inverse_scales_divide():
    generate("fp8-block")
    plain = reference(layer=1)
    edit_block_scales(lambda scale: 1 / scale)
    set_in_quantization("weight_scale_semantics", "inverse")
    assert relative_l2(reference(layer=1), plain) < 1e-6
    assert quantcheck_json("run", "--suite", "fp8", "--checkpoint", "model")["passed"] >= 6


def test_bounds_as_wide_as_the_values_are_a_weak_case():
    generate("fp8-block")
    edit_block_scales(lambda scale: 1 / scale)
    report = quantcheck_json("run", "--suite", "fp8", "--checkpoint", "model", status=1)
    assert {failure["kind"] for failure in failures(report)} == {"weak-case"}


def test_placeholder_weights_are_refused_and_raise_no_false_alarm():
    write_block("qwen3_moe")
    constant = stored([[0.01] * SIZE] * SIZE)
    write_raw(WEIGHTS, read_raw(WEIGHTS) | dict.fromkeys(experts_of(BLOCK), constant))
    assert "every row" in quantcheck("run", "--checkpoint", "model", status=2).stderr


def test_a_draft_head_does_not_stand_in_for_a_dense_layer():
    write_block("qwen3_moe", block="model.layers.1.mlp")
    draft = experts_of("mtp.layers.0.mlp")
    write_raw(WEIGHTS, read_raw(WEIGHTS) | draft)
    assert "layer 0 has no experts" in reference(ROUTING, status=2)


@pytest.mark.parametrize("head", ["draft", "mtp"])
def test_a_draft_head_does_not_stand_in_for_the_layer_of_its_number(head):
    write_block("qwen3_moe")
    draft = dict.fromkeys(experts_of(f"{head}.layers.0.mlp"), stored(matrix("draft")))
    write_raw(WEIGHTS, read_raw(WEIGHTS) | draft)
    assert relative_l2(reference(ROUTING), expected(ROUTING)) < 1e-6
    assert quantcheck_json("run", "--suite", "moe", "--checkpoint", "model")["passed"] > 0


def test_the_engine_adapters_load_the_block_that_is_named(monkeypatch):
    pytest.importorskip("safetensors.torch")
    monkeypatch.syspath_prepend(SOURCE / "kernels-under-test/adapters/python")
    module = importlib.import_module("quantcheck._adapters._stored_experts")
    write_block("qwen3_moe")
    write_raw(WEIGHTS, read_raw(WEIGHTS) | experts_of("mtp.layers.0.mlp"))
    experts = module.StoredExperts({"checkpoint": "model", "layer": 0, "block": BLOCK})
    assert experts.prefix == f"{BLOCK}.experts"
    assert len(list(experts.tensors())) == 3 * EXPERTS


def test_a_draft_heads_input_scales_are_not_the_layers():
    generate("fp8-tensor")
    set_in_quantization("activation_scheme", "static")
    tensors = read_raw(WEIGHTS)
    for name in [name for name in tensors if name.endswith(".weight_scale")]:
        scale = name.replace("weight_scale", "input_scale")
        tensors[scale] = packed("F32", [], [0.01])
        tensors[scale.replace("model.", "mtp.")] = packed("F32", [], [0.037])
    write_raw(WEIGHTS, tensors)
    assert quantcheck_json("run", "--suite", "fp8", "--checkpoint", "model")["passed"] >= 6


def test_each_block_that_transformers_saved_is_computed():
    for answers in shared("cases/moe-blocks").glob("*.answers.safetensors"):
        name, tensors = answers.name.split(".")[0], read_raw(answers)
        (layer,) = values_of(tensors["layer"])
        found = reference_on(answers.parent / name, layer, answers)
        assert relative_l2(found, values_of(tensors["moe_output"])) < 1e-5, name


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ct-hadamard", "transform_config"),
        ("ct-frozen", "weight_scale"),
        ("ct-output-activations", "output_activations"),
    ],
)
def test_checkpoints_of_other_libraries_are_refused_by_name(name, cause):
    model = shared(f"cases/misread/{name}")
    assert cause in reference_on(model, 0, f"{model}.input.safetensors", status=2)

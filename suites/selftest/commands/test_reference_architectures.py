"""`reference` on blocks that transformers 5 made and computed: one for each kind of part or name.

`ci/bench.d/moe_architectures.py --write golden/blocks NAME` makes one.
"""

import json
import shutil
from pathlib import Path

import pytest
from support import SOURCE, quantcheck
from tensor_files import packed, read_raw, relative_l2, values_of, write_raw

BLOCKS = SOURCE / "golden/blocks"
NAMES = sorted(folder.name for folder in BLOCKS.iterdir())
CONFIG, WEIGHTS = Path("model/config.json"), Path("model/model.safetensors")


def take(name, **settings):
    shutil.copytree(BLOCKS / name, "model")
    CONFIG.write_text(json.dumps(json.loads(CONFIG.read_text()) | settings))
    return read_raw(WEIGHTS)


def reference(tensors, status=0):
    write_raw(WEIGHTS, tensors)
    options = ["--layer", *values_of(tensors["layer"]), "--input", WEIGHTS, "--out", "out"]
    return quantcheck("reference", "model", *options, status=status).stderr


def error(tensors):
    reference(tensors)
    found = read_raw(Path("out"))["moe_output"]
    return relative_l2(values_of(found), values_of(tensors["moe_output"]))


@pytest.mark.parametrize("name", NAMES)
def test_the_output_is_that_of_transformers(name):
    assert error(take(name)) < 1e-5


@pytest.mark.parametrize("name", ["axk1", "ergo", "gemma4", "inkling", "muse_spark", "qwen2_moe"])
def test_no_tensor_can_be_missing(name):
    tensors = take(name)
    for lost in [key for key in tensors if "." in key and ".experts.1." not in key][-9:]:
        reference({key: tensors[key] for key in tensors if key != lost}, status=2)


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("afmoe", "router_scaling_factor", 3),
        ("afmoe", "route_norm", False),
        ("cohere2_moe", "shared_expert_combination_strategy", "product"),
        ("deepseek_v2", "norm_topk_prob", True),
        ("deepseek_v3", "n_group", 3),
        ("deepseek_v3", "use_expert_bias", False),
        ("ernie4_5_moe", "moe_norm_min", 0.9),
        ("hunyuan_v1_moe", "moe_topk", [3]),
        ("inkling", "shared_expert_sink", False),
        ("laguna", "moe_apply_router_weight_on_input", True),
        ("longcat_flash", "zero_expert_type", "zero"),
        ("step3p7", "hidden_act", "gelu"),
        ("phimoe", "num_experts_per_tok", 3),
    ],
)
def test_a_setting_that_transformers_would_not_follow_is_refused(name, key, value):
    assert key in reference(take(name, **{key: value}), status=2)


def test_settings_under_the_names_that_published_configs_use_are_let_be():
    published = {"score_func": "sigmoid", "route_norm": True, "num_expert_groups": 1}
    assert error(take("afmoe", **published)) < 1e-5


def test_a_size_may_be_given_for_each_layer():
    assert error(take("hunyuan_v1_moe", moe_topk=[1] * 31 + [3], num_experts=[8] * 32)) < 1e-5


def test_null_turns_renormalizing_off_as_false_does():
    tensors = take("deepseek_v3", norm_topk_prob=None)
    with_null = error(tensors)
    shutil.rmtree("model")
    assert with_null == error(take("deepseek_v3", norm_topk_prob=False)) > 0.1


def test_a_router_that_reads_token_ids_needs_the_routing_given():
    tensors = take("deepseek_v4")
    router = next(key for key in tensors if key.endswith(".gate.weight"))
    table = {router.replace("weight", "tid2eid"): packed("I64", [1, 3], [0, 1, 2])}
    assert "give topk_ids" in reference(tensors | table, status=2)


def test_given_routing_cannot_drop_shared_experts_that_the_router_weighs():
    tensors = take("inkling")
    tokens = tensors["hidden_states"][1][0]
    routing = {"topk_ids": packed("I64", [tokens, 1], [0] * tokens)}
    routing["topk_weights"] = packed("F32", [tokens, 1], [1] * tokens)
    assert "shared experts" in reference(tensors | routing, status=2)


@pytest.mark.parametrize("name", ["granitemoe", "inkling2", "minimax_m3_vl", "step3p7"])
def test_experts_that_no_operation_takes_are_not_sent_to_one(name):
    result = quantcheck("run", "--checkpoint", BLOCKS / name, "--suite", "moe", status=2)
    assert "only `reference` computes" in result.stderr

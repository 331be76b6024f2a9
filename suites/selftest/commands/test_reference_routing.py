"""`reference` routes with the layer's router as NumPy does, and refuses one that it lacks."""

import json
from pathlib import Path

import pytest
from support import quantcheck
from tensor_files import packed, read_raw, relative_l2, values_of, write_raw

np = pytest.importorskip("numpy")

TOKENS, LAYER = 9, 1


def generate(**changes):
    """Gives the config, and the layer's router as float32."""
    options = ["--layout", "compressed-tensors-int4", "--family", "qwen3_moe", "--seed", 1]
    quantcheck("generate", *options, "--out", "model")
    config = json.loads(Path("model/config.json").read_text()) | changes
    Path("model/config.json").write_text(json.dumps(config))
    tensors = read_raw(Path("model/model.safetensors"))
    dtype, shape, raw = tensors[f"model.layers.{LAYER}.mlp.gate.weight"]
    assert dtype == "BF16"
    return config, (np.frombuffer(raw, "<u2").astype("<u4") << 16).view("<f4").reshape(shape)


def reference(status=0, **inputs):
    tensors = {
        name: packed("I64" if name == "topk_ids" else "F64", values.shape, values.ravel().tolist())
        for name, values in inputs.items()
    }
    write_raw(Path("in"), tensors)
    options = ["--layer", LAYER, "--input", "in", "--out", "out"]
    result = quantcheck("reference", "model", *options, status=status)
    return result.stderr if status else values_of(read_raw(Path("out"))["moe_output"])


@pytest.mark.parametrize("renormalize", [True, False])
def test_its_own_routing_is_softmax_then_top_k(renormalize):
    config, router = generate(norm_topk_prob=renormalize)
    tokens = np.random.default_rng(1).normal(size=(TOKENS, config["hidden_size"]))
    scores = np.exp(tokens @ router.T)
    ids = np.argsort(-scores)[:, : config["num_experts_per_tok"]]
    chosen = np.take_along_axis(scores, ids, axis=1)
    weights = chosen / (chosen if renormalize else scores).sum(axis=1, keepdims=True)

    given = reference(hidden_states=tokens, topk_ids=ids, topk_weights=weights)
    assert relative_l2(reference(hidden_states=tokens), given) < 1e-6


@pytest.mark.parametrize(
    ("key", "value"), [("scoring_func", "sigmoid"), ("routed_scaling_factor", 2.5)]
)
def test_another_router_is_refused_by_name(key, value):
    config, _ = generate(**{key: value})
    assert key in reference(status=2, hidden_states=np.ones((1, config["hidden_size"])))

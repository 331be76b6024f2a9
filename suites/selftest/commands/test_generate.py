"""quantcheck generate: what it writes, and that transformers loads it."""

import json
from pathlib import Path

import pytest
from support import quantcheck, quantcheck_json, shared

PACKED = "compressed-tensors-int4"


def generate(*options, layout=PACKED, out="model", status=0):
    return quantcheck("generate", "--layout", layout, *options, "--out", out, status=status)


def read_json(name):
    return json.loads((Path("model") / name).read_text())


def expected_modules():
    return {module["name"]: module for module in read_json("expected/modules.json")["modules"]}


def test_the_seed_alone_decides_the_weights():
    for out, seed in [("first", 1), ("again", 1), ("other", 2)]:
        generate("--seed", seed, out=out)
    first, again, other = (
        (Path(out) / "model.safetensors").read_bytes() for out in ("first", "again", "other")
    )
    assert first == again != other


def test_a_partly_excluded_module_is_expected_to_be_refused():
    generate("--exclude", "some-experts")
    refused = [name for name, it in expected_modules().items() if it["expected"] == "refused"]
    assert refused == ["model.layers.1.mlp.experts"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--exclude", "globs"], "it can hold: none, exact-names"),
        (["--exclude", "glob"], "there is no exclude shape 'glob'"),
        (["--exclude", "expert-names", "--family", "llama"], "a llama model cannot be written"),
        (["--family", "llama", "--shapes-from", "config.json"], "either"),
        (["--shapes-from", "absent.json"], "absent.json"),
    ],
)
def test_unusable_options_write_nothing(options, words):
    assert words in generate(*options, status=2).stderr
    assert not Path("model").exists()


def test_only_its_own_output_is_replaced():
    generate()
    generate(layout="awq")
    assert read_json("config.json")["quantization_config"]["quant_method"] == "awq"
    Path("real").mkdir()
    Path("real/config.json").write_text("mine")
    assert "is not empty" in generate(out="real", status=2).stderr
    assert Path("real/config.json").read_text() == "mine"


def test_a_large_model_is_sharded_and_leaves_no_shards_behind():
    config = {"num_hidden_layers": 8, "num_experts": 32, "num_experts_per_tok": 2}
    Path("real.json").write_text(json.dumps(config))
    generate("--shapes-from", "real.json")
    assert len(set(read_json("model.safetensors.index.json")["weight_map"].values())) == 2
    quantcheck("audit", "model")
    generate()
    assert [file.name for file in Path("model").glob("model*")] == ["model.safetensors"]


def test_structure_comes_from_a_config_and_differences_are_stated():
    config = {
        "model_type": "kimi_k2",
        "num_hidden_layers": 5,
        "first_k_dense_replace": 3,
        "n_routed_experts": 6,
        "num_experts_per_tok": 3,
        "kv_lora_rank": 512,
    }
    Path("real.json").write_text(json.dumps(config))
    result = generate("--shapes-from", "real.json", "--exclude", "expert-names")
    assert "'kimi_k2' is not known" in result.stdout
    experts = {
        name: (module["expected"], len(module["shards"]))
        for name, module in expected_modules().items()
        if module["kind"] == "experts"
    }
    assert experts == {
        "model.layers.3.mlp.experts": ("float", 18),
        "model.layers.4.mlp.experts": ("quantized", 18),
    }

    Path("real.json").write_text(json.dumps({**config, "num_experts_per_tok": 7}))
    assert "num_experts_per_tok" in generate("--shapes-from", "real.json", status=2).stderr


def test_structure_comes_from_a_published_config():
    config = shared("configs/openai__gpt-oss-120b")
    generate("--shapes-from", config, layout="gpt-oss-mxfp4")
    written = read_json("config.json")
    assert (written["num_hidden_layers"], written["num_local_experts"]) == (36, 128)


def test_the_built_in_passes_on_a_generated_checkpoint():
    generate("--exclude", "fused-names", layout="quark-mxfp4")
    assert quantcheck_json("run", "--checkpoint", "model", "--seed", 1)["passed"] > 0


@pytest.mark.parametrize(
    ("family", "shape", "layout"),
    [
        ("llama", "shard-names", PACKED),
        ("qwen3", "exact-names", "compressed-tensors-int8"),
        ("qwen2_moe", "patterns", PACKED),
        ("qwen3_moe", "expert-names", PACKED),
        ("mixtral", "exact-names", PACKED),
        ("deepseek_v3", "shard-names", PACKED),
        ("qwen3_vl", "exact-names", PACKED),
    ],
)
def test_transformers_loads_it_and_gives_the_expected_outputs(family, shape, layout):
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("compressed_tensors")
    from safetensors.torch import load_file

    generate("--family", family, "--exclude", shape, layout=layout)
    model, loading = getattr(
        transformers, read_json("config.json")["architectures"][0]
    ).from_pretrained("model", output_loading_info=True, dtype=torch.bfloat16)
    assert not any(loading.values())
    assert model(torch.tensor([[1, 2, 3]])).logits.isfinite().all()

    answers = load_file("model/expected/outputs.safetensors")

    def routed_sum(name, x):
        output = torch.zeros(x.shape)
        for token, ids in enumerate(answers[f"{name}.topk_ids"].tolist()):
            for expert, weight in zip(ids, answers[f"{name}.topk_weights"][token], strict=True):
                output[token] += weight * model.get_submodule(name)[expert](x[token]).float()
        return output

    answered = [it for name, it in expected_modules().items() if f"{name}.input" in answers]
    assert {module["expected"] for module in answered} == {"float", "quantized"}
    for module in answered:
        name = module["name"]
        x, expected = answers[f"{name}.input"], answers[f"{name}.output"]
        if module["kind"] == "experts":
            actual = routed_sum(name, x)
        else:
            stored = [model.get_submodule(shard["name"]) for shard in module["shards"]]
            if not isinstance(stored[0], torch.nn.Linear):
                continue
            actual = torch.cat([linear(x) for linear in stored], dim=1).float()
        # transformers rounds weights and every step to bfloat16, whose last place is 2^-8 to 2^-7.
        allowed = 2**-6 * max(1.0, expected.abs().max().item())
        torch.testing.assert_close(actual, expected, rtol=0, atol=allowed, msg=name)

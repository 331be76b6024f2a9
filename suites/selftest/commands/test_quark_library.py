"""Weight-only MoE models that amd-quark itself quantizes and exports."""

import pytest
from support import quantcheck, quantcheck_json

quark = pytest.importorskip("quark.torch")
specs = pytest.importorskip("quark.torch.quantization.config.config")
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
safetensors = pytest.importorskip("safetensors.torch")

SPECS = {
    "mxfp4": specs.OCP_MXFP4Spec(ch_axis=-1, is_dynamic=False),
    "fp8-tensor": specs.FP8E4M3PerTensorSpec(is_dynamic=False),
    "fp8-channel": specs.FP8E4M3PerChannelSpec(ch_axis=0, is_dynamic=False),
    "int8-tensor": specs.Int8PerTensorSpec(symmetric=False, is_dynamic=False),
}


def tiny_model():
    torch.manual_seed(0)
    config = transformers.Qwen3MoeConfig(
        hidden_size=64,
        moe_intermediate_size=128,
        num_experts=3,
        num_experts_per_tok=2,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        vocab_size=64,
        initializer_range=0.1,
    )
    return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


@pytest.fixture(scope="module", autouse=True)
def _without_compiling():
    with torch.compiler.set_stance("force_eager"):
        yield


@pytest.fixture(scope="module", params=SPECS)
def exported(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    layer = specs.QLayerConfig(weight=SPECS[request.param].to_quantization_spec())
    config = specs.QConfig(global_quant_config=layer, exclude=["lm_head", "*mlp.gate"])
    quantizer = quark.ModelQuantizer(config)
    quark.export_safetensors(quantizer.freeze(quantizer.quantize_model(tiny_model())), str(folder))
    return folder


def test_it_passes_run(exported):
    (checked,) = quantcheck_json("run", "--suite", "moe", "--checkpoint", exported)["properties"]
    assert checked["passed"] >= 12
    assert not checked["notes"]


def test_it_audits_clean(exported):
    assert quantcheck_json("audit", exported)["findings"] == []


def test_the_reference_agrees_with_the_library(exported):
    model = quark.import_model_from_safetensors(tiny_model(), str(exported), device="cpu")
    x = torch.randn(1, 9, 64, dtype=torch.bfloat16)
    safetensors.save_file({"hidden_states": x}, "in.safetensors")
    quantcheck("reference", exported, "--layer", 0, "--input", "in.safetensors", "--out", "out")
    expected = model.model.layers[0].mlp(x)[0].float()
    # The library rounds every step to bfloat16. Unquantized weights would be off by over 4%.
    assert (safetensors.load_file("out")["moe_output"] - expected).norm() < 0.015 * expected.norm()

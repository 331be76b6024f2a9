"""The reference against transformers' gpt-oss block, in float and in MXFP4."""

import json

import pytest
from support import quantcheck, quantcheck_json

torch = pytest.importorskip("torch")
gpt_oss = pytest.importorskip("transformers.models.gpt_oss.modeling_gpt_oss")
mxfp4 = pytest.importorskip("transformers.integrations.mxfp4")
safetensors = pytest.importorskip("safetensors.torch")


@pytest.mark.parametrize("quantized", [False, True])
def test_reference_and_run(tmp_path, quantized):
    torch.manual_seed(0)
    config = gpt_oss.GptOssConfig(
        hidden_size=64, intermediate_size=128, num_local_experts=4, num_experts_per_tok=2
    )
    block = gpt_oss.GptOssMLP(config).eval()
    for name, parameter in block.named_parameters():
        # Large enough for both limits to bite.
        deviation = 3 if name.endswith("proj_bias") else 0.2
        parameter.data = (deviation * torch.randn_like(parameter)).bfloat16()
    tensors, settings = block.state_dict(), config.to_dict()
    for name in ("gate_up_proj", "down_proj") if quantized else ():
        experts, inputs, outputs = tensors.pop(f"experts.{name}").shape
        blocks = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
        scales = torch.randint(122, 125, blocks.shape[:-1], dtype=torch.uint8)
        tensors |= {f"experts.{name}_blocks": blocks, f"experts.{name}_scales": scales}
        getattr(block.experts, name).data = mxfp4.convert_moe_packed_tensors(blocks, scales)
        settings["quantization_config"] = {"quant_method": "mxfp4"}
    (tmp_path / "config.json").write_text(json.dumps(settings))
    named = {f"model.layers.0.mlp.{name}": tensor for name, tensor in tensors.items()}
    safetensors.save_file(named, "model.safetensors")

    x = torch.randn(1, 9, 64, dtype=torch.float64)
    safetensors.save_file({"hidden_states": x}, "in")
    quantcheck("reference", tmp_path, "--layer", 0, "--input", "in", "--out", "out")
    expected = block.double()(x)[0]
    assert (safetensors.load_file("out")["moe_output"] - expected).norm() < 1e-6 * expected.norm()

    (checked,) = quantcheck_json("run", "--suite", "moe", "--checkpoint", tmp_path)["properties"]
    assert checked["passed"] >= 12
    assert not checked["notes"]

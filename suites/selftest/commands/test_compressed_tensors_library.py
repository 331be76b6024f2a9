"""Checkpoints that compressed-tensors itself quantizes and writes, in every packed form."""

import copy

import pytest
from support import quantcheck, quantcheck_json

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
quantization = pytest.importorskip("compressed_tensors.quantization")
compressors = pytest.importorskip("compressed_tensors.compressors")
safetensors = pytest.importorskip("safetensors.torch")


def tiny_model(dtype, renormalize):
    torch.manual_seed(0)
    config = transformers.Qwen3MoeConfig(
        hidden_size=128,
        moe_intermediate_size=256,
        num_experts=3,
        num_experts_per_tok=2,
        norm_topk_prob=renormalize,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        vocab_size=64,
        initializer_range=0.08,
    )
    return transformers.Qwen3MoeForCausalLM(config).to(dtype)


def calibrate(module):
    """Sets a module's scales from its weights, and gives the weights that they stand for."""
    args = module.quantization_scheme.weights
    weight = module.weight.data
    order = torch.arange(weight.shape[1])
    g_idx = None
    if hasattr(module, "weight_g_idx"):
        order = torch.randperm(weight.shape[1])
        g_idx = module.weight_g_idx.data = (order.argsort() // args.group_size).int()
    groups = weight[:, order].unflatten(1, (module.weight_scale.shape[1], -1))
    scale, zero = quantization.utils.calculate_qparams(groups.amin(2), groups.amax(2), args)
    module.weight_scale.data, module.weight_zero_point.data = scale, zero
    codes = quantization.quantize(weight, scale, zero, args, dtype=torch.int8, g_idx=g_idx)
    return quantization.dequantize(
        codes, scale.double(), zero, args, dtype=torch.float64, g_idx=g_idx
    )


@pytest.mark.parametrize(
    ("weights", "dtype", "renormalize"),
    [
        ({"num_bits": 4, "group_size": 128, "symmetric": True}, "bfloat16", False),
        ({"num_bits": 4, "group_size": 16, "symmetric": False}, "float16", True),
        ({"num_bits": 4, "strategy": "channel", "symmetric": False}, "float16", True),
        (
            {"num_bits": 4, "group_size": 32, "symmetric": False, "actorder": "group"},
            "bfloat16",
            True,
        ),
        (
            {"num_bits": 4, "group_size": 64, "symmetric": True, "actorder": "weight"},
            "float32",
            True,
        ),
        ({"num_bits": 8, "strategy": "channel", "symmetric": True}, "bfloat16", False),
        ({"num_bits": 8, "group_size": 64, "symmetric": False}, "float16", True),
        (
            {"num_bits": 8, "group_size": 32, "symmetric": True, "actorder": "group"},
            "float16",
            False,
        ),
    ],
)
def test_what_the_library_writes(tmp_path, weights, dtype, renormalize):
    model = tiny_model(getattr(torch, dtype), renormalize)
    exact = copy.deepcopy(model).double()
    config = quantization.QuantizationConfig(
        config_groups={"group_0": {"targets": ["re:.*_proj$"], "weights": weights}},
        ignore=["lm_head", r"re:.*mlp\.gate$"],
    )
    quantization.apply_quantization_config(model, config)
    for name, module in model.named_modules():
        if hasattr(module, "quantization_scheme"):
            exact.get_submodule(name).weight.data = calibrate(module)
            module.quantization_status = quantization.QuantizationStatus.FROZEN
    compressor = compressors.ModelCompressor.from_pretrained_model(
        model, quantization_format="pack-quantized"
    )
    compressor.compress_model(model)
    model.save_pretrained(tmp_path / "model")
    compressor.update_config(tmp_path / "model")

    x = torch.randn(1, 9, 128, dtype=torch.float64)
    safetensors.save_file({"hidden_states": x}, "in.safetensors")
    quantcheck("reference", "model", "--layer", 0, "--input", "in.safetensors", "--out", "out")
    expected = exact.model.layers[0].mlp(x)[0]
    assert (safetensors.load_file("out")["moe_output"] - expected).norm() < 1e-6 * expected.norm()

    (checked,) = quantcheck_json("run", "--suite", "moe", "--checkpoint", "model")["properties"]
    assert checked["passed"] >= 12
    assert not checked["notes"]

"""The vectors of NVIDIA ModelOpt."""

import copy
import tempfile
from importlib.metadata import version
from pathlib import Path

import torch

from writers.vector import (
    MODULE,
    Config,
    calibration_tokens,
    exported,
    random_linear,
    save,
    tiny_model,
)


def nvidia_modelopt() -> None:
    # The library decorates a few functions with this, which newer versions of torch have dropped.
    vars(torch.jit).setdefault("script", lambda function: function)
    from modelopt.torch.export.convert_hf_config import convert_hf_quant_config_format
    from modelopt.torch.quantization.qtensor import NVFP4QTensor

    weight = random_linear(torch.float32).weight.data
    # With few bits here, the library's float32 products are exact.
    scale_2 = NVFP4QTensor.get_weights_scaling_factor_2(weight).bfloat16().float()
    packed, scale, _ = NVFP4QTensor.quantize(weight, 16, weights_scaling_factor_2=scale_2)
    expected = packed.dequantize(scale=scale, double_scale=scale_2, block_sizes={-1: 16})
    tensors = {
        "weight": packed._quantized_data,
        "weight_scale": scale,
        "weight_scale_2": scale_2,
        "input_scale": torch.tensor(1.0),
    }
    config = convert_hf_quant_config_format(
        {
            "producer": {"name": "modelopt", "version": version("nvidia-modelopt")},
            "quantization": {"quant_algo": "NVFP4", "group_size": 16, "exclude_modules": []},
        }
    )
    note = "The library packed and unpacked the codes and scales. This script named the tensors."
    save("modelopt-nvfp4/group-16", config, tensors, expected, "nvidia-modelopt", note)


def modelopt_exports() -> None:
    vars(torch.jit).setdefault("script", lambda function: function)
    import modelopt.torch.quantization as mtq
    from modelopt.torch.export import export_hf_checkpoint
    from modelopt.torch.quantization.qtensor import MXFP4QTensor, MXFP8QTensor

    def blocks(recipe: Config, sizes: dict[int, int]) -> Config:
        recipe = copy.deepcopy(recipe)
        for entry in recipe["quant_cfg"]:
            if "block_sizes" in (entry.get("cfg") or {}):
                entry["cfg"]["block_sizes"] |= sizes
        return recipe

    recipes = {
        "fp8/static": mtq.FP8_DEFAULT_CFG,
        "fp8-channel/per-token": mtq.FP8_PER_CHANNEL_PER_TOKEN_CFG,
        "fp8-block/16x16": blocks(mtq.FP8_2D_BLOCKWISE_WEIGHT_ONLY_CFG, {-1: 16, -2: 16}),
        "int8/weight-only": mtq.INT8_WEIGHT_ONLY_CFG,
        "int4/group-32": blocks(mtq.INT4_BLOCKWISE_WEIGHT_ONLY_CFG, {-1: 32}),
        "mxfp8/group-32": mtq.MXFP8_DEFAULT_CFG,
        "mxfp4/group-32": mtq.MXFP4_DEFAULT_CFG,
    }
    for folder, recipe in recipes.items():
        model = tiny_model(torch.float32)
        model.config.architectures = ["LlamaForCausalLM"]
        # The simulation of MX needs CUDA, and MX needs no calibration.
        real = {"mxfp8": MXFP8QTensor, "mxfp4": MXFP4QTensor}.get(folder.partition("/")[0])
        mtq.quantize(model, recipe, None if real else lambda it: it(calibration_tokens()))
        module = model.get_submodule(MODULE)
        if real is None:
            expected = module.weight_quantizer(module.weight)
        else:
            packed, scale = real.quantize(module.weight.data, *([32] if "4" in folder else []))
            expected = packed.dequantize(scale=scale, block_sizes={-1: 32})
        with tempfile.TemporaryDirectory() as scratch:
            export_hf_checkpoint(model, export_dir=scratch)
            config, tensors = exported(Path(scratch))
        note = "The library reads no export back, so these are the weights that it simulates."
        save(f"modelopt-{folder}", config, tensors, expected.bfloat16(), "nvidia-modelopt", note)


def mxfp8() -> None:
    vars(torch.jit).setdefault("script", lambda function: function)
    from modelopt.torch.quantization.qtensor import MXFP8QTensor

    packed, scale = MXFP8QTensor.quantize(random_linear(torch.float32).weight.data)
    config = {"quant_method": "mxfp8", "activation_scheme": "dynamic", "weight_block_size": [1, 32]}
    tensors = {"weight": packed._quantized_data, "weight_scale_inv": scale}
    note = "No library writes this method. This script gave ModelOpt's MXFP8 the names vLLM reads."
    save("mxfp8/group-32", config, tensors, packed.dequantize(scale=scale), "nvidia-modelopt", note)

"""The vectors of compressed-tensors."""

import json
import tempfile
from pathlib import Path
from typing import Any

import torch

from writers.vector import BLOCK, COLS, ROWS, Config, random_linear, save


def compressed_tensors_vector(folder: str, weights: Config, inputs: Config | None = None) -> None:
    from compressed_tensors import quantization
    from compressed_tensors.compressors import ModelCompressor

    model = torch.nn.ModuleDict({"linear": random_linear(torch.bfloat16)})
    groups = {"group_0": {"targets": ["Linear"], "weights": weights, "input_activations": inputs}}
    quantization.apply_quantization_config(
        model, quantization.QuantizationConfig(config_groups=groups)
    )
    module: Any = model["linear"]
    args = module.quantization_scheme.weights
    ordered = module.weight.data
    if hasattr(module, "weight_g_idx"):
        order = torch.randperm(COLS)
        module.weight_g_idx.data = (order.argsort() // args.group_size).int()
        ordered = ordered[:, order]
    shape = module.weight_scale.shape
    down, across = shape[0], shape[-1]
    blocks = ordered.reshape(down, ROWS // down, across, COLS // across)
    global_scale = None
    if hasattr(module, "weight_global_scale"):
        global_scale = quantization.utils.generate_gparam(ordered.amin(), ordered.amax())
        module.weight_global_scale.data = global_scale
    if hasattr(module, "input_global_scale"):
        module.input_global_scale.data.fill_(2688 / 5)
    scale, zero = quantization.utils.calculate_qparams(
        blocks.amin((1, 3)), blocks.amax((1, 3)), args, global_scale
    )
    module.weight_scale.data = scale.reshape(shape)
    if hasattr(module, "weight_zero_point"):
        module.weight_zero_point.data = zero.reshape(shape)
    module.quantization_status = quantization.QuantizationStatus.FROZEN

    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    tensors = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "config.json").write_text("{}")
        compressor.update_config(scratch)
        config = json.loads((Path(scratch) / "config.json").read_text())["quantization_config"]
    if module.weight_scale.element_size() > 1:
        module.weight_scale.data = module.weight_scale.data.float()
    compressor.decompress_model(model)
    save(folder, config, tensors, module.weight, "compressed-tensors")


def compressed_tensors() -> None:
    variants: dict[str, Config] = {
        "int4/symmetric": {"num_bits": 4, "group_size": 32},
        "int4/asymmetric-act-order": {
            "num_bits": 4,
            "group_size": 16,
            "symmetric": False,
            "actorder": "group",
        },
        "int8/channel": {"num_bits": 8, "strategy": "channel"},
        "int8/asymmetric": {"num_bits": 8, "group_size": 32, "symmetric": False},
        "fp8/tensor": {"type": "float", "strategy": "tensor"},
        "fp8/channel": {"type": "float", "strategy": "channel"},
        "fp8/block": {"type": "float", "strategy": "block", "block_structure": BLOCK},
    }
    for name, weights in variants.items():
        compressed_tensors_vector(f"compressed-tensors-{name}", weights)
    by_token = {"num_bits": 8, "strategy": "token", "dynamic": True}
    for strategy in ("channel", "tensor"):
        int8 = {"num_bits": 8, "strategy": strategy}
        compressed_tensors_vector(f"compressed-tensors-w8a8/{strategy}", int8, by_token)


def compressed_tensors_presets() -> None:
    """The layouts that need a release from 0.21. Those releases write no group map."""
    from compressed_tensors.quantization import preset_name_to_scheme

    presets = {
        "nvfp4/w4a4": "NVFP4",
        "nvfp4/w4a16": "NVFP4A16",
        "mxfp4/w4a4": "MXFP4",
        "mxfp6/w6a8": "MXFP6A8",
        "mxfp8/w8a8": "MXFP8",
    }
    for name, preset in presets.items():
        scheme = preset_name_to_scheme(preset, ["Linear"])
        compressed_tensors_vector(
            f"compressed-tensors-{name}", scheme.weights, scheme.input_activations
        )
    int4 = {"num_bits": 4, "group_size": 32}
    by_token = {"num_bits": 8, "strategy": "token", "dynamic": True}
    compressed_tensors_vector("compressed-tensors-int4/w4a8", int4, by_token)
    compressed_tensors_vector(
        "compressed-tensors-int4-bytes/fp8-tokens", int4, by_token | {"type": "float"}
    )
    int8_variants: dict[str, tuple[Config, Config]] = {
        "group": ({"group_size": 32}, by_token),
        "block": (
            {"strategy": "block", "block_structure": BLOCK},
            by_token | {"strategy": "group", "group_size": 32},
        ),
    }
    for name, (weights, inputs) in int8_variants.items():
        compressed_tensors_vector(f"compressed-tensors-w8a8-groups/{name}", weights, inputs)

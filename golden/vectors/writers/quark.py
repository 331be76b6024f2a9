"""The vectors of AMD Quark."""

import json
import tempfile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from writers.vector import (
    BLOCK,
    COLS,
    MODULE,
    ROWS,
    VECTORS,
    Config,
    calibration_tokens,
    exported,
    save,
    tiny_model,
)


def quark_vector(
    folder: str,
    weight: Any,
    inputs: Any = None,
    pack: str = "reorder",
    dtype: torch.dtype = torch.bfloat16,
) -> None:
    from quark.torch import ModelQuantizer, export_safetensors, import_model_from_safetensors
    from quark.torch.quantization.config import config as specs

    def finished(spec: Any) -> Any:
        return spec.to_quantization_spec() if hasattr(spec, "to_quantization_spec") else spec

    layer = specs.QLayerConfig(weight=finished(weight), input_tensors=finished(inputs))
    quantizer = ModelQuantizer(specs.QConfig(global_quant_config=layer, exclude=["lm_head"]))
    batches = torch.utils.data.DataLoader(calibration_tokens()) if inputs else None
    model = quantizer.freeze(quantizer.quantize_model(tiny_model(dtype), batches))
    with tempfile.TemporaryDirectory() as scratch:
        export_safetensors(model, scratch, pack_method=pack)
        config, tensors = exported(Path(scratch))
        imported = import_model_from_safetensors(tiny_model(dtype), scratch, device="cpu")
        module = imported.get_submodule(MODULE)
        expected = module.weight_quantizer(module.weight).bfloat16()
    save(f"quark-{folder}", config, tensors, expected, "amd-quark")


def amd_quark() -> None:
    from quark.torch.quantization.config import config as specs
    from quark.torch.quantization.config.template import FP4Block16ScaleE4M3Scheme

    fixed: Config = {"is_dynamic": False}
    rows: Config = fixed | {"ch_axis": 0}
    mx: Config = fixed | {"ch_axis": -1}
    groups: Config = mx | {"group_size": 32}
    fp8 = specs.FP8E4M3PerTensorSpec(**fixed)
    quark_vector("mxfp4/even", specs.OCP_MXFP4Spec(**mx))
    quark_vector("mxfp4/w4a8", specs.OCP_MXFP4Spec(**mx), fp8)
    quark_vector("fp8/tensor", fp8)
    quark_vector("fp8/channel", specs.FP8E4M3PerChannelSpec(**rows))
    quark_vector("mxfp6-e2m3/even", specs.OCP_MXFP6E2M3Spec(**mx))
    quark_vector("mxfp6-e3m2/even", specs.OCP_MXFP6E3M2Spec(**mx))
    nvfp4 = FP4Block16ScaleE4M3Scheme().config
    quark_vector("nvfp4/w4a4", nvfp4.weight, nvfp4.input_tensors)
    quark_vector(
        "int8/static-asymmetric",
        specs.Int8PerTensorSpec(**fixed),
        specs.Int8PerTensorSpec(symmetric=False, **fixed),
        dtype=torch.float32,
    )
    quark_vector(
        "int8/channel",
        specs.Int8PerChannelSpec(**rows),
        specs.Int8PerChannelSpec(is_dynamic=True, ch_axis=1),
        dtype=torch.float32,
    )
    for layout, pack in (("int4", "reorder"), ("int4-ordered", "order")):
        quark_vector(f"{layout}/signed", specs.Int4PerGroupSpec(**groups), pack=pack)
        quark_vector(f"{layout}/unsigned", specs.Uint4PerGroupSpec(**groups), pack=pack)


def quark_unexported() -> None:
    """Quark 0.13 exports neither FP8 in blocks, which it loads, nor MXFP8, which it simulates."""
    from quark.torch import ModelQuantizer, import_model_from_safetensors
    from quark.torch.quantization.config import config as specs

    config = json.loads((VECTORS / "quark-fp8/tensor/config.json").read_text())[
        "quantization_config"
    ]
    layer = config["global_quant_config"]
    layer["weight"] |= {
        "qscheme": "per_block",
        "block_size": BLOCK,
        "observer_cls": "PerBlock2DMinMaxObserver",
    }
    model = tiny_model(torch.float32)
    names = [name for name, _ in model.named_modules() if name.endswith(("_proj", "lm_head"))]
    config["exclude"] = [name for name in names if name != MODULE]
    tensors = {
        "weight": (torch.randn(ROWS, COLS) * 64).to(torch.float8_e4m3fn),
        "weight_scale": torch.rand(ROWS // BLOCK[0], COLS // BLOCK[1]).bfloat16().float(),
    }
    with tempfile.TemporaryDirectory() as scratch:
        settings = model.config.to_dict() | {"quantization_config": config}
        (Path(scratch) / "config.json").write_text(json.dumps(settings))
        named = {f"{MODULE}.{suffix}": tensor for suffix, tensor in tensors.items()}
        save_file(model.state_dict() | named, Path(scratch) / "model.safetensors")
        module = import_model_from_safetensors(model, scratch, device="cpu").get_submodule(MODULE)
        expected = module.weight_quantizer(module.weight).bfloat16()
    note = "The tensors are random. The library loaded them."
    save("quark-fp8-block/16x32", config, tensors, expected, "amd-quark", note)

    spec = specs.OCP_MXFP8E4M3Spec(ch_axis=-1, is_dynamic=False).to_quantization_spec()
    layer["weight"] = spec.to_dict()
    quantizer = ModelQuantizer(specs.QConfig(global_quant_config=specs.QLayerConfig(weight=spec)))
    module = quantizer.quantize_model(tiny_model(torch.float32)).get_submodule(MODULE)
    expected = module.weight_quantizer(module.weight)
    scales = module.weight_quantizer.scale.reshape(ROWS, -1)
    tensors = {
        "weight": (expected / scales.repeat_interleave(32, 1)).to(torch.float8_e4m3fn),
        "weight_scale": (scales.log2() + 127).to(torch.uint8),
    }
    note = "The library chose the scales and the weights. This script stored them as vLLM reads."
    save("quark-mxfp8/even", config, tensors, expected, "amd-quark", note)

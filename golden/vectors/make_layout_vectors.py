"""Writes the golden vectors of the weight layouts and of the small float types.

    TORCHDYNAMO_DISABLE=1 python make_layout_vectors.py LIBRARY...

The libraries disagree on the version of transformers, so each may need an environment of its own.
A vector is a checkpoint of one module, "linear". Its tensor "expected" holds the weights as the
library reads them back, and its config says which versions wrote it.
"""

import argparse
import copy
import importlib.util
import json
import sys
import tempfile
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

HERE = Path(__file__).parent
ROWS, COLS = 32, 64
# Real blocks are 128 by 128. These keep the files small, and show a swap of the two sizes.
BLOCK = [16, 32]

Tensors = Mapping[str, torch.Tensor]
Config = dict[str, Any]

MODULE = "model.layers.0.mlp.up_proj"


def save(
    folder: str,
    config: Config,
    tensors: Tensors,
    expected: torch.Tensor,
    library: str,
    note: str = "",
) -> None:
    path = HERE / folder
    path.mkdir(parents=True, exist_ok=True)
    versions = {name: version(name) for name in (library, "torch")}
    described = {"versions": versions, "note": note, "quantization_config": config}
    (path / "config.json").write_text(json.dumps(described, indent=2) + "\n")
    named = {f"linear.{suffix}": tensor for suffix, tensor in tensors.items()}
    named["expected"] = expected
    save_file(
        {name: t.detach().clone().contiguous() for name, t in named.items()},
        path / "model.safetensors",
    )


def random_linear(dtype: torch.dtype) -> torch.nn.Linear:
    torch.manual_seed(0)
    linear = torch.nn.Linear(COLS, ROWS, bias=False, dtype=dtype)
    # Rows of different sizes, so that no two scales agree.
    linear.weight.data = (torch.randn(ROWS, COLS) * (torch.rand(ROWS, 1) + 0.1)).to(dtype)
    return linear


def tiny_model(dtype: torch.dtype = torch.bfloat16) -> Any:
    """A Llama whose MODULE is random_linear()."""
    import transformers

    sizes = transformers.LlamaConfig(
        hidden_size=COLS,
        intermediate_size=ROWS,
        num_hidden_layers=1,
        num_attention_heads=2,
        vocab_size=32,
    )
    model = transformers.AutoModelForCausalLM.from_config(sizes, dtype=dtype)
    model.get_submodule(MODULE).weight = random_linear(dtype).weight
    return model


def calibration_tokens() -> torch.Tensor:
    return torch.arange(32).reshape(1, 32)


def exported(folder: Path) -> tuple[Config, Tensors]:
    """The quantization config of a saved tiny_model(), and the tensors of its MODULE."""
    config = json.loads((folder / "config.json").read_text())["quantization_config"]
    stored = load_file(folder / "model.safetensors")
    return config, {k[len(MODULE) + 1 :]: v for k, v in stored.items() if k.startswith(MODULE)}


def random_integers(
    bits: int, g_idx: torch.Tensor, symmetric: bool
) -> tuple[torch.nn.Linear, torch.Tensor, torch.Tensor]:
    """A module that lies on a grid, and the grid's scales and zero points: [outputs, groups]."""
    linear = random_linear(torch.float32)
    size = (ROWS, int(g_idx.max()) + 1)
    scales = (torch.rand(size) / 64 + 1 / 64).half().float()
    zeros = torch.full(size, 2 ** (bits - 1)) if symmetric else torch.randint(2**bits, size)
    if not symmetric:
        zeros[:2] = 0
    codes = torch.randint(2**bits, (ROWS, COLS))
    linear.weight.data = scales[:, g_idx] * (codes - zeros[:, g_idx])
    return linear, scales, zeros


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
    """These need a release from 0.21, which no longer writes the group map of the others."""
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


def gptqmodel() -> None:
    from gptqmodel.nn_modules.qlinear.torch import TorchLinear
    from gptqmodel.quantization import QuantizeConfig
    from gptqmodel.utils import model as formats

    for bits in (2, 3, 4, 8):
        for number, form in ((1, "gptq"), (2, "gptq_v2")):
            # Version 1 is asymmetric throughout, since its zero points are the hard part.
            sym = number == 2 and bits in (3, 8)
            desc_act = (bits in (3, 4)) == (number == 1)
            torch.manual_seed(bits)
            g_idx = (torch.randperm(COLS) if desc_act else torch.arange(COLS)) // 32
            linear, scales, zeros = random_integers(bits, g_idx, sym)
            config = QuantizeConfig(
                bits=bits, group_size=32, sym=sym, desc_act=desc_act, format=form
            )
            module = TorchLinear(bits, 32, sym, desc_act, COLS, ROWS)
            module.pack_original(linear, scales, zeros, g_idx.int())
            if number == 1:
                formats.convert_gptq_v2_to_v1_format_module(module, config)
            tensors = {
                name: getattr(module, name).clone()
                for name in ("qweight", "qzeros", "scales", "g_idx")
            }
            if number == 1:
                formats.convert_gptq_v1_to_v2_format_module(module, bits, torch.int32)
            module.optimize = lambda: None
            module.post_init()
            # "meta" holds paths of the machine that quantized.
            saved = {key: value for key, value in config.to_dict().items() if key != "meta"}
            save(
                f"gptq-v{number}/{bits}-bits",
                saved,
                tensors,
                module.dequantize_weight().T,
                "gptqmodel",
            )


def autoawq() -> None:
    # These two packages import every model, which transformers no longer allows. The packing code
    # needs none of that.
    for package in ("awq", "awq.models"):
        spec = importlib.util.find_spec(package)
        assert spec is not None, "autoawq is not installed"
        sys.modules[package] = importlib.util.module_from_spec(spec)
    from awq.models._config import AwqConfig
    from awq.modules.linear.gemm import WQLinear_GEMM
    from awq.utils.packing_utils import dequantize_gemm

    linear, scales, zeros = random_integers(4, torch.arange(COLS) // 32, symmetric=False)
    module = WQLinear_GEMM.from_linear(linear, 4, 32, scales=scales.T, zeros=zeros.T)
    expected = dequantize_gemm(module.qweight, module.qzeros, module.scales, 4, 32).T
    config = AwqConfig(q_group_size=32).to_transformers_dict()
    save("awq/gemm", config, module.state_dict(), expected, "autoawq")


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

    config = json.loads((HERE / "quark-fp8/tensor/config.json").read_text())["quantization_config"]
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


def auto_round() -> None:
    import transformers
    from auto_round import AutoRound

    int4: Config = {"scheme": "W4A16", "group_size": 32}
    variants: dict[str, tuple[str, Config]] = {
        "gptq-v1/4-bits": ("auto_round:auto_gptq", int4),
        "gptq-v1/8-bits-in-one-layer": (
            "auto_round",
            int4 | {"layer_config": {MODULE: {"bits": 8}}},
        ),
        "gptq-v2/gptqmodel": ("auto_round:gptqmodel", int4 | {"bits": 3}),
        "gptq-v2/2-bits": ("auto_round", int4 | {"sym": False, "bits": 2}),
        "awq/asymmetric": ("auto_round:auto_awq", int4 | {"sym": False}),
        "mxfp4/w4a4": ("auto_round", {"scheme": "MXFP4"}),
        "mxfp8/w8a8": ("auto_round", {"scheme": "MXFP8"}),
        "nvfp4/w4a4": ("auto_round", {"scheme": "NVFP4"}),
    }

    def tuner(settings: Config) -> Any:
        return AutoRound(
            tiny_model(torch.float16),
            transformers.ByT5Tokenizer(),
            iters=0,
            disable_opt_rtn=True,
            device_map="cpu",
            dataset=[calibration_tokens()],
            seqlen=32,
            nsamples=1,
            batch_size=1,
            **settings,
        )

    for folder, (packing, settings) in variants.items():
        expected = tuner(settings).quantize()[0].get_submodule(MODULE).weight.half()
        with tempfile.TemporaryDirectory() as scratch:
            tuner(settings).quantize_and_save(scratch, format=packing)
            config, tensors = exported(next(Path(scratch).rglob("config.json")).parent)
        note = "These are the weights that the library rounded to, before it packed them."
        save(f"auto-round-{folder}", config, tensors, expected, "auto-round", note)


def bitsandbytes() -> None:
    import bitsandbytes as bnb
    import transformers

    # Blocks of 64 cross the rows of the last two.
    for folder, cols, kind, nested in (
        ("nf4/plain", COLS, "nf4", False),
        ("nf4-nested/two-levels", 9 * COLS, "nf4", True),
        ("nf4/across-rows", 40, "nf4", False),
        ("nf4-nested/odd-rows", 33, "nf4", True),
    ):
        torch.manual_seed(0)
        weight = (torch.randn(ROWS, cols) * (torch.rand(ROWS, 1) + 0.1)).bfloat16()
        module = bnb.nn.Linear4bit(cols, ROWS, False, compress_statistics=nested, quant_type=kind)
        module.weight = bnb.nn.Params4bit(
            weight, False, blocksize=64, compress_statistics=nested, quant_type=kind, module=module
        ).to("cpu")
        tensors = module.state_dict()
        state = module.weight.quant_state
        state.dtype = torch.float32
        expected = bnb.functional.dequantize_4bit(module.weight.data, state)
        config = transformers.BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type=kind, bnb_4bit_use_double_quant=nested
        )
        save(f"bitsandbytes-{folder}", config.to_dict(), tensors, expected, "bitsandbytes")


def transformers_vectors() -> None:
    import transformers
    from transformers.integrations.finegrained_fp8 import FP8Linear
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors
    from transformers.quantizers.quantizer_finegrained_fp8 import FineGrainedFP8HfQuantizer

    settings = transformers.FineGrainedFP8Config(weight_block_size=tuple(BLOCK))
    model = torch.nn.ModuleDict({"linear": FP8Linear(COLS, ROWS, block_size=tuple(BLOCK))})
    FineGrainedFP8HfQuantizer(settings, pre_quantized=False).create_quantized_param(
        model, random_linear(torch.float32).weight.data, "linear.weight", torch.device("cpu")
    )
    stored = model["linear"].state_dict()
    expected = stored["weight"].float() * torch.kron(stored["weight_scale_inv"], torch.ones(BLOCK))
    note = "The library quantized. Its kernel needs a GPU, so torch multiplied codes by scales."
    save("fp8-block/16x32", settings.to_dict(), stored, expected, "transformers", note)

    blocks = torch.randint(256, (1, ROWS, COLS // 32, 16), dtype=torch.uint8)
    scales = torch.randint(110, 135, blocks.shape[:-1], dtype=torch.uint8)
    expected = convert_moe_packed_tensors(blocks, scales)[0].T
    config = transformers.Mxfp4Config().to_dict()
    note = "The library's quantizer needs a GPU, so the bytes are random. The library read them."
    save(
        "gpt-oss-mxfp4/one-expert",
        config,
        {"blocks": blocks[0], "scales": scales[0]},
        expected,
        "transformers",
        note,
    )


def small_floats() -> None:
    """Every code's value, and the codes of the numbers on and beside each tie between two."""
    import ml_dtypes
    import numpy as np

    tensors = {}
    for name in (
        "float8_e4m3fn",
        "float8_e4m3fnuz",
        "float8_e5m2",
        "float4_e2m1fn",
        "float8_e8m0fnu",
    ):
        dtype = getattr(ml_dtypes, name)
        values = (
            np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8)
            .view(dtype)
            .astype(np.float32)
        )
        inputs = np.sort(values[np.isfinite(values)])
        # An E8M0 scale is chosen by each quantizer's own rule, never by rounding.
        if name != "float8_e8m0fnu":
            ties = (inputs[1:] + inputs[:-1]) / 2
            inputs = np.concatenate(
                [inputs, ties, ties * np.float32(1 - 2**-20), ties * np.float32(1 + 2**-20)]
            )
        tensors[f"{name}.values"] = torch.from_numpy(values)
        tensors[f"{name}.inputs"] = torch.from_numpy(inputs)
        tensors[f"{name}.codes"] = torch.from_numpy(inputs.astype(dtype).view(np.uint8))
    save_file(tensors, HERE / "small-floats.safetensors", {"ml_dtypes": version("ml_dtypes")})


def ml_dtypes_vectors() -> None:
    import ml_dtypes

    small_floats()
    weight = random_linear(torch.float32).weight.data
    variants: list[tuple[str, Config, torch.Tensor, str]] = [
        (
            "fp8-tensor/dynamic",
            {"quant_method": "fp8", "activation_scheme": "dynamic"},
            weight.abs().amax() / 448,
            "vLLM",
        ),
        (
            "fp8-channel/fbgemm",
            {"quant_method": "fbgemm_fp8"},
            weight.abs().amax(1, keepdim=True) / 448,
            "FBGEMM",
        ),
    ]
    for folder, config, scale, library in variants:
        codes = (weight / scale).numpy().astype(ml_dtypes.float8_e4m3fn)
        expected = torch.from_numpy(codes.astype("float32")) * scale
        tensors = {
            "weight": torch.from_numpy(codes.view("uint8")).view(torch.float8_e4m3fn),
            "weight_scale": scale,
        }
        note = (
            f"{library} needs a GPU. ml_dtypes made and read the codes, and this script the rest."
        )
        save(folder, config, tensors, expected, "ml_dtypes", note)


LIBRARIES: dict[str, Callable[[], None]] = {
    "compressed-tensors": compressed_tensors,
    "compressed-tensors-presets": compressed_tensors_presets,
    "auto-round": auto_round,
    "bitsandbytes": bitsandbytes,
    "modelopt-exports": modelopt_exports,
    "mxfp8": mxfp8,
    "gptqmodel": gptqmodel,
    "autoawq": autoawq,
    "amd-quark": amd_quark,
    "quark-unexported": quark_unexported,
    "nvidia-modelopt": nvidia_modelopt,
    "transformers": transformers_vectors,
    "ml_dtypes": ml_dtypes_vectors,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="+", choices=LIBRARIES)
    for chosen in parser.parse_args().libraries:
        LIBRARIES[chosen]()

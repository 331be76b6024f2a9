"""The vectors of GPTQModel, AutoAWQ and AutoRound, which share GPTQ's and AWQ's packings."""

import importlib.util
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

from writers.vector import (
    COLS,
    MODULE,
    ROWS,
    Config,
    calibration_tokens,
    exported,
    random_linear,
    save,
    tiny_model,
)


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

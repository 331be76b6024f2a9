"""The vectors of ml_dtypes: each small float type, and the plainest FP8 layouts."""

from importlib.metadata import version

import torch
from safetensors.torch import save_file

from writers.vector import VECTORS, Config, random_linear, save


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
    save_file(tensors, VECTORS / "small-floats.safetensors", {"ml_dtypes": version("ml_dtypes")})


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

"""One dense module, under the kernel that SGLang selects."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

import torch

from quantcheck import Call, Implementation
from quantcheck._adapters._engine import Engine, needed_by
from quantcheck._adapters._kernels import (
    Kernels,
    asked_activations,
    declare_schemes,
    fp8_name,
    fp8_numerics,
    uses_fnuz,
)
from quantcheck._adapters._linears import LINEAR_PATH, SHARD_IDS, Linears, stored_tensors
from quantcheck._adapters.sglang._session import Config, SglangSessions

QUANTIZATION = "srt.layers.quantization"
FP8 = f"{QUANTIZATION}.fp8_utils"
INT8 = f"{QUANTIZATION}.compressed_tensors.schemes.compressed_tensors_w8a8_int8"
# SGLang chooses a GEMM in each call, and keeps no record. So these functions are watched. Each
# takes the input first, and if that is quantized, its scales third. Not every platform has all.
GEMMS = {
    "marlin": [
        f"{QUANTIZATION}.marlin_utils{kind}:gptq_marlin_gemm" for kind in ("", "_fp8", "_fp4")
    ],
    "cutlass": [f"{FP8}:fp8_scaled_mm", f"{FP8}:fp8_blockwise_scaled_mm", f"{INT8}:int8_scaled_mm"],
    "triton": [f"{FP8}:triton_scaled_mm", f"{FP8}:w8a8_block_fp8_matmul_triton"],
    "deep_gemm": [f"{FP8}:w8a8_block_fp8_matmul_deepgemm"],
    "torch": [f"{FP8}:_apply_fallback_scaled_mm"],
}

FP8_SCHEMES = {
    "float": "float",
    "compressed-tensors-fp8": "fp8-token fp8-tensor fp8-static fp8-group128",
    "quark-fp8": "fp8-token fp8-tensor fp8-static",
    "fp8-tensor": "fp8-tensor fp8-static",
    "fp8-block": "fp8-group128",
}
NVIDIA_SCHEMES = {
    "compressed-tensors-int4": "float",
    "compressed-tensors-int8": "float",
    "compressed-tensors-w8a8": "int8-token int8-static",
    "gptq-v1": "float",
    "awq": "float",
    "auto-round-gptq-v1": "float",
    "auto-round-awq": "float",
    "compressed-tensors-nvfp4": "nvfp4",
    "modelopt-fp8": "fp8-static",
    "modelopt-nvfp4": "nvfp4",
}
FEATURES = [
    # SGLang reads GPTQ only if it is symmetric.
    "bias channel tensor block compressed-tensors-int4:asymmetric",
    # Marlin has no kernel for zero points with a group map that is split among ranks.
    "gptq-v1:act-order compressed-tensors-int8:act-order",
]


class SglangLinears(Linears):
    _sessions: SglangSessions

    def __init__(
        self, sglang: Engine, sessions: SglangSessions, implementation: Implementation
    ) -> None:
        super().__init__(sglang, "srt.layers.linear", sessions)
        _declare(implementation)
        self._kernels = Kernels(implementation, GEMMS)
        # Called with a kernel's name and arguments, while a layer is being applied.
        self._on_gemm: Callable[..., None] | None = None
        with needed_by(*LINEAR_PATH):
            self._process_weights = sglang.find(
                "srt.model_loader.loader:DefaultModelLoader.postprocess_weights"
            )
            self._choose_gemms = [
                sglang.find(f"{QUANTIZATION}.{name}_utils:initialize_{name}_gemm_config")
                for name in ("fp8", "fp4")
            ]
            self._prefer_pinned = functools.partial(_prefer, sglang, self._kernels.pinned)
            self._prefer_pinned()
            for kernel, places in GEMMS.items():
                for place in places:
                    if gemm := sglang.find_optional(place):
                        sglang.replace(place, functools.partial(self._watch, kernel, gemm))

    def _load(self, config: Config, call: Call) -> Any:
        # SGLang's scheduler does this before it loads a model. It overwrites a pinned choice.
        for choose in self._choose_gemms:
            choose()
        self._prefer_pinned()
        quant_config = self._sessions.quant_config(config)
        with self._sessions.creating(config, self._sessions.device):
            layer = self._create(call, quant_config)
        layer.asked_activations = asked_activations(call)
        parameters, shards = dict(layer.named_parameters()), call["shards"].split()
        for index, shard in enumerate(shards):
            shard_id = SHARD_IDS.get(len(shards), ())[index : index + 1]
            for name, tensor in stored_tensors(call["checkpoint"], shard):
                # SGLang's models also pass over a tensor for which the method made no parameter.
                if (parameter := parameters.get(name)) is not None:
                    parameter.weight_loader(parameter, tensor, *shard_id)
        return layer

    def _process(self, config: Config, layer: Any) -> None:
        with self._sessions.creating(config, torch.device("cpu")):
            self._process_weights(layer, self._sessions.device)

    def _apply(self, config: Config, layer: Any, call: Call) -> Any:
        def report(kernel: str, *arguments: Any) -> None:
            self._on_gemm = None
            numerics = "rounded-before-scale" if kernel == "marlin" else ""
            self._kernels.report(call, kernel, _format(layer, arguments), numerics)

        self._on_gemm = report
        output = layer(call["input"])[0]
        if self._on_gemm is not None:
            self._on_gemm = None
            method = getattr(layer, "scheme", None) or layer.quant_method
            self._kernels.report(call, type(method).__name__, layer.asked_activations)
        return output

    def _watch(self, kernel: str, gemm: Any, *arguments: Any, **options: Any) -> Any:
        if self._on_gemm is not None:
            self._on_gemm(kernel, *arguments)
        return gemm(*arguments, **options)


def _declare(implementation: Implementation) -> None:
    schemes = FP8_SCHEMES
    if torch.version.hip is None:
        schemes = schemes | NVIDIA_SCHEMES
        # Marlin's smallest tile, of which a small launch adds each atomically.
        implementation.declare("linear.n_multiple", 64)
        implementation.declare("linear.k_multiple", 128)
        implementation.declare("linear.k_slice", 64)
    elif uses_fnuz():
        schemes = {layout: names.replace("fp8-", "fp8fnuz-") for layout, names in schemes.items()}
        implementation.declare("linear.fnuz_max", 224)
    declare_schemes(implementation, schemes)
    implementation.declare("linear.features", FEATURES)
    implementation.declare("linear.bits", [4, 8])
    implementation.declare("linear.numerics", fp8_numerics(fast=True))


def _prefer(sglang: Engine, kernel: str) -> None:
    """Sets SGLang's own switches, so that `kernel` gets every FP8 layer that it can take."""
    if kernel == "marlin":
        os.environ["SGLANG_FORCE_FP8_MARLIN"] = "1"
    if kernel == "triton":
        sglang.replace(f"{FP8}:use_triton_w8a8_fp8_kernel", True)
        backend = sglang.find(f"{FP8}:Fp8GemmRunnerBackend")(kernel)
        sglang.find(FP8).FP8_GEMM_RUNNER_BACKEND = backend


def _format(layer: Any, arguments: tuple[Any, ...]) -> str:
    """The format of the input that a GEMM was given."""
    if not arguments or arguments[0].element_size() > 1:
        return "float"
    codes, _, scales, *_ = arguments
    if "group" in layer.asked_activations:
        return str(layer.asked_activations)
    element = fp8_name(codes.dtype) if codes.is_floating_point() else "int8"
    stored = getattr(layer, "input_scale", None)
    if stored is not None and bool((scales == stored.max()).all()):
        return f"{element}-static"
    return f"{element}-tensor" if scales.numel() == 1 else f"{element}-token"

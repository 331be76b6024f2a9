"""One dense module, under the kernel that vLLM selects."""

from __future__ import annotations

import os
from typing import Any

import torch

from quantcheck import Call, Implementation
from quantcheck._adapters._engine import Engine, needed_by
from quantcheck._adapters._kernels import (
    Kernels,
    asked_activations,
    declare_schemes,
    fp8_numerics,
    uses_fnuz,
)
from quantcheck._adapters._linears import LINEAR_PATH, SHARD_IDS, Linears, stored_tensors
from quantcheck._adapters.vllm._session import VllmSessions

KERNELS = "model_executor.kernels.linear"
# These multiply by themselves, with no class of kernel.
PLAIN_METHODS = ("UnquantizedLinearMethod", "AutoAWQLinearMethod")

# Triton has a kernel for these, so they run where an AMD GPU is only emulated.
TRITON_SCHEMES = {
    "float": "float",
    "compressed-tensors-int4": "float",
    "gptq-v1": "float",
    "gptq-v2": "float",
    "awq": "float",
    "auto-round-gptq-v1": "float",
    "auto-round-awq": "float",
    "quark-int4": "float",
    "quark-int4-ordered": "float",
}
INT8 = "int8-token int8-static int8-token-asymmetric int8-static-asymmetric"
SCHEMES = TRITON_SCHEMES | {
    "compressed-tensors-int8": "float",
    "compressed-tensors-w8a8": INT8,
    "compressed-tensors-fp8": "float fp8-token fp8-tensor fp8-static fp8-group128",
    "compressed-tensors-nvfp4": "float nvfp4",
    "compressed-tensors-mxfp4": "float mxfp4",
    "compressed-tensors-mxfp8": "mxfp8",
    "quark-int8": "int8-token int8-static int8-static-asymmetric",
    "quark-fp8": "fp8-token fp8-tensor fp8-static",
    "quark-fp8-block": "fp8-group128",
    "quark-nvfp4": "nvfp4",
    "fp8-tensor": "fp8-tensor fp8-static",
    "fp8-block": "fp8-group128",
    "modelopt-fp8": "float fp8-static",
    "modelopt-fp8-channel": "fp8-token",
    "modelopt-fp8-block": "float",
    "modelopt-nvfp4": "float nvfp4",
    "auto-round-mxfp4": "mxfp4",
    "auto-round-mxfp8": "mxfp8",
}
# vLLM reads GPTQ only if it is symmetric, and since 0.36 it reads no group map.
FEATURES = "bias channel tensor block compressed-tensors-int4:asymmetric"


class VllmLinears(Linears):
    _sessions: VllmSessions

    def __init__(
        self,
        vllm: Engine,
        sessions: VllmSessions,
        implementation: Implementation,
        *,
        emulated: bool,
    ) -> None:
        super().__init__(vllm, "model_executor.layers.linear", sessions)
        _declare(implementation, emulated)
        with needed_by(*LINEAR_PATH):
            self._loader = vllm.find("model_executor.models.utils:AutoWeightsLoader")
            self._mapper = vllm.find(
                "model_executor.models.utils:WeightsMapper", takes=["orig_to_new_stacked"]
            )
            self._process_weights = vllm.find(
                "model_executor.model_loader.utils:process_weights_after_loading"
            )
            self._forward_context = vllm.find("forward_context:set_forward_context")
            vllm.find(f"{KERNELS}:LinearKernel.executed_activation_key")
            self._kernel_class = vllm.find(f"{KERNELS}:LinearKernel")
            self._nvfp4 = vllm.find(
                "model_executor.layers.quantization.utils.quant_utils:kNvfp4Dynamic"
            )
            names = _kernel_names(vllm)
            self._kernels = Kernels(implementation, [*names, *PLAIN_METHODS])
            if self._kernels.pinned:
                os.environ["VLLM_DISABLED_KERNELS"] = ",".join(names - {self._kernels.pinned})

    def _load(self, config: Any, call: Call) -> Any:
        fused = call["module"].rpartition(".")[2]
        shards = {shard.rpartition(".")[2]: shard for shard in call["shards"].split()}
        stacked = {}
        if len(shards) > 1:
            # A model's class gives these two mappings.
            ids = zip(shards, SHARD_IDS[len(shards)], strict=True)
            stacked = {f".{shard}": (f".{fused}", shard_id) for shard, shard_id in ids}
            config.quant_config.packed_modules_mapping = {fused: list(shards)}
        try:
            with self._sessions.creating(config, self._sessions.device):
                layer = self._create(call, config.quant_config)
        except ValueError as error:
            if self._kernels.pinned and "Failed to find a kernel" in str(error):
                raise self._kernels.not_taken() from error
            raise
        self._report(call, layer)

        parent = torch.nn.ModuleDict({"block": torch.nn.ModuleDict({fused: layer})})
        parent.quant_config = config.quant_config
        tensors = (
            (f"block.{short}.{name}", tensor)
            for short, shard in shards.items()
            for name, tensor in stored_tensors(call["checkpoint"], shard)
        )
        self._loader(parent).load_weights(tensors, mapper=self._mapper(orig_to_new_stacked=stacked))
        return layer

    def _process(self, config: Any, layer: Any) -> None:
        with self._sessions.creating(config, torch.device("cpu")):
            self._process_weights(layer, config.model_config, self._sessions.device)

    def _apply(self, config: Any, layer: Any, call: Call) -> Any:
        with self._forward_context(None, config):
            return layer(call["input"])[0]

    def _report(self, call: Call, layer: Any) -> None:
        method = getattr(layer, "scheme", None) or layer.quant_method
        # AutoRound's method hands the work to a scheme, which may hand it to another method.
        for delegate in ("scheme", "linear_method"):
            method = getattr(method, delegate, None) or method
        kernels = [each for each in vars(method).values() if isinstance(each, self._kernel_class)]
        activations = self._format(kernels[0], call) if kernels else asked_activations(call)
        name = type(kernels[0] if kernels else method).__name__
        numerics = _numerics(name, kernels[0].config) if kernels else ""
        self._kernels.report(call, name, activations, numerics)
        if activations == "mxfp8":
            call.fact("mx_scale_rule", "ceil")

    def _format(self, kernel: Any, call: Call) -> str:
        """What the kernel says that it quantizes its input to."""
        config = kernel.config
        if hasattr(config, "act_type"):
            by_type = {torch.int8: "int8-token", torch.float8_e4m3fn: "fp8-token"}
            return by_type.get(config.act_type, "float")
        if hasattr(config, "activation_quant_key"):
            return _format_of(kernel.executed_activation_key(config.activation_quant_key), kernel)
        # The config of an int8 or NVFP4 kernel has no such key. They do as asked, or keep floats.
        keeps_floats = kernel.executed_activation_key(self._nvfp4) is None
        return "float" if keeps_floats else asked_activations(call)


def _declare(implementation: Implementation, emulated: bool) -> None:
    schemes = TRITON_SCHEMES if emulated else SCHEMES
    if not emulated and uses_fnuz():
        schemes = {layout: names.replace("fp8-", "fp8fnuz-") for layout, names in schemes.items()}
        implementation.declare("linear.fnuz_max", 224)
    declare_schemes(implementation, schemes)
    implementation.declare("linear.features", FEATURES)
    implementation.declare("linear.bits", [4] if emulated else [4, 8])
    implementation.declare("linear.numerics", fp8_numerics(fast=True))


def _numerics(kernel: str, config: Any) -> str:
    """What this kernel loses beyond the declared numerics."""
    if kernel == "MacheteLinearKernel" and config.zero_points:
        return "float-zero-points"
    if kernel == "MarlinLinearKernel" and config.weight_type.size_bits == 4:
        one_group = config.group_size in (-1, config.partition_weight_shape[0])
        return "rounded-before-scale" if one_group else ""
    return ""


def _kernel_names(vllm: Engine) -> set[str]:
    """From the lists that vLLM chooses from on this platform."""
    vllm.find(f"{KERNELS}:_POSSIBLE_KERNELS")
    platform = vllm.find("platforms:current_platform._enum")
    return {
        kernel.__name__
        for name, by_platform in vars(vllm.find(KERNELS)).items()
        if name.startswith("_POSSIBLE_")
        for kernel in by_platform.get(platform, [])
    }


def _format_of(key: Any, kernel: Any) -> str:
    """The name of the format that one of vLLM's `QuantKey`s describes."""
    if key is None:
        return "float"
    if key.scale2 is not None:
        return "nvfp4"
    floats = {torch.float8_e4m3fn: "fp8", torch.float8_e4m3fnuz: "fp8fnuz"}
    if key.scale.dtype == torch.uint8:
        if isinstance(key.dtype, torch.dtype):
            return "mxfp8" if key.dtype in floats else "mxfp4"
        return f"mxfp6-e{key.dtype.exponent}m{key.dtype.mantissa}"
    element, group = floats.get(key.dtype, "int8"), key.scale.group_shape
    if key.scale.static:
        return f"{element}-static"
    if not group.is_per_group():
        return f"{element}-tensor" if group.is_per_tensor() else f"{element}-token"
    rounded = getattr(getattr(kernel, "quant_fp8", None), "use_ue8m0", False)
    return f"{element}-group{group.col}" + ("-ue8m0" if rounded else "")

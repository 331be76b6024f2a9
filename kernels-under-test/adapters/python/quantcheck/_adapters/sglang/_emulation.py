"""Has SGLang choose the experts' method as it does on ROCm, whose kernels are Triton's."""

from __future__ import annotations

import os
from typing import Any

import torch

from quantcheck._adapters._blocks import BLOCK
from quantcheck._adapters._emulation import align_slots, emulate_gpu, silu_and_mul, triton_compiles
from quantcheck._adapters._engine import Engine, needed_by
from quantcheck._adapters._experts import MOE_PATH
from quantcheck._adapters._models import RESOLVE

QUANTIZATION = "srt.layers.quantization"
RUNNER = "srt.layers.moe.moe_runner.triton_utils"


def emulate(sglang: Engine, architecture: str) -> None:
    """Call this before anything else imports SGLang."""
    if not torch.cuda.is_available():
        _build_without_gpu(sglang, architecture)
        with needed_by(*MOE_PATH, BLOCK):
            _run_in_interpreter(sglang, architecture)
    sglang.replace(f"{QUANTIZATION}.compressed_tensors.compressed_tensors:_is_hip", True)
    sglang.replace(f"{QUANTIZATION}.awq.awq:_is_cuda", False)
    sglang.replace(f"{QUANTIZATION}.gptq.gptq:check_marlin_supported", lambda **scheme: False)


def _build_without_gpu(sglang: Engine, architecture: str) -> None:
    if not triton_compiles():
        os.environ["TRITON_INTERPRET"] = "1"
    emulate_gpu(architecture)
    # SGLang registers its Python functions as operators for tensors on a GPU only.
    library = sglang.find("srt.utils.custom_op:sglang_lib", "srt.utils.common:sglang_lib")
    register = library.impl
    library.impl = lambda name, function, key, **options: register(
        name, function, "CPU" if key == "CUDA" else key, **options
    )
    with needed_by(RESOLVE, BLOCK):
        # With no GPU SGLang takes its rotary kernel from vLLM. Attention never runs here.
        sglang.replace("srt.layers.rotary_embedding.base:_is_cpu", True)
        # SGLang's own function gives no capability here, which Quark cannot take before 1.0.
        quark = sglang.find(f"{QUANTIZATION}.quark.quark")
        quark.get_device_capability = torch.cuda.get_device_capability
    sglang.replace("srt.layers.moe.token_dispatcher.standard:get_device", lambda: "cpu")


def _run_in_interpreter(sglang: Engine, architecture: str) -> None:
    unquantized = f"{QUANTIZATION}.unquant:UnquantizedFusedMoEMethod"
    sglang.find(unquantized).forward_native = sglang.find(f"{unquantized}.forward_cuda")
    sglang.replace(f"{RUNNER}.fused_moe_triton_config:get_device_name", lambda: architecture)
    sglang.replace(f"{RUNNER}.fused_moe:_is_hip", True)
    # The other way to sum the slots is a Triton kernel.
    sglang.replace(f"{RUNNER}.fused_moe:_use_moe_sum_reduce_torch_compile", lambda tokens: False)
    # These two names are bound only where there is a GPU.
    sglang.find(f"{RUNNER}.fused_moe").silu_and_mul = _activate
    sglang.find(f"{RUNNER}.moe_align_block_size").sgl_moe_align_block_size = _align


def _activate(both: Any, output: Any, **_rows_to_skip: Any) -> None:
    silu_and_mul(output, both)


def _align(
    topk_ids: Any,
    buckets: int,
    block: int,
    sorted_slots: Any,
    block_experts: Any,
    total: Any,
    _sums: Any,
    _pad: bool,
    ignore_invalid: bool = False,
) -> None:
    # The first bucket holds the slots of other ranks' experts, whose id is -1.
    experts = range(0 if ignore_invalid else -1, buckets - 1)
    align_slots(topk_ids, experts, block, sorted_slots, block_experts, total)

"""Lets vLLM's ROCm platform run on an NVIDIA GPU, or with none in an interpreter.

Only the GPU and six compiled helpers are stood in for. Every choice stays vLLM's own.
"""

from __future__ import annotations

import os
from typing import Any

import torch

from quantcheck import _interpreter, option
from quantcheck._adapters._emulation import (
    align_slots,
    drop_amd_launch_options,
    emulate_gpu,
    silu_and_mul,
    triton_compiles,
)
from quantcheck._adapters._engine import Engine


def emulate(vllm: Engine, architecture: str) -> None:
    """Call this before anything else imports vLLM, which reads its platform as it loads."""
    on_gpu = torch.cuda.is_available()
    if on_gpu:
        drop_amd_launch_options()
    else:
        if not triton_compiles():
            os.environ["TRITON_INTERPRET"] = "1"
        # vLLM keeps Triton without a driver only if the GPUs look hidden.
        os.environ["HIP_VISIBLE_DEVICES"] = os.environ["CUDA_VISIBLE_DEVICES"] = ""
        os.environ["VLLM_DISABLE_SHARED_EXPERTS_STREAM"] = "1"
        # A PyTorch that was built for the CPU alone raises here.
        torch.accelerator.empty_cache = lambda: None
    # Where there is a choice, take the kernel that is not compiled.
    os.environ["VLLM_ROCM_USE_SKINNY_GEMM"] = "0"
    emulate_gpu(architecture)
    if _interpreter.ARCHITECTURE and (library := option("library", "")):
        # vLLM looks for its HIP operators in `torch.ops._rocm_C` as it selects a back end.
        torch.ops.load_library(library)

    rocm = vllm.find("platforms.rocm:RocmPlatform")

    class Pretended(rocm):  # type: ignore[misc, valid-type]
        device_type = "cuda" if on_gpu else "cpu"
        dispatch_key = device_type.upper()
        # ROCm falls back to this method, but only other platforms let a user name it.
        supported_quantization = (*rocm.supported_quantization, "moe_wna16")

        @classmethod
        def get_device_name(cls, device_id: int = 0) -> str:
            return architecture

        @classmethod
        def get_device_total_memory(cls, device_id: int = 0) -> int:
            return int(torch.cuda.get_device_properties().total_memory)

        @classmethod
        def is_pin_memory_available(cls) -> bool:
            return False

    platforms = vllm.find("platforms")
    platforms._current_platform = platforms.current_platform = Pretended()
    torch.ops._C.silu_and_mul = silu_and_mul
    torch.ops._C.gptq_shuffle = _interleave_codes
    torch.ops._moe_C.moe_sum = _sum_slots
    torch.ops._moe_C.topk_softmax = _softmax_top_k
    torch.ops._moe_C.topk_sigmoid = _sigmoid_top_k
    torch.ops._moe_C.moe_align_block_size = _align


def _interleave_codes(words: Any, bits: int) -> None:
    """Puts each word's even codes in its low half, and its odd ones in its high half."""
    assert bits == 4, "the stand-in for gptq_shuffle takes only 4 bits"
    codes = [(words >> 4 * index) & 0xF for index in range(8)]
    words.copy_(sum(code << 4 * (index // 2 + index % 2 * 4) for index, code in enumerate(codes)))


def _sum_slots(slots: Any, output: Any, topk_ids: Any = None, expert_map: Any = None) -> None:
    if expert_map is not None:
        slots = slots.masked_fill((expert_map[topk_ids] < 0).unsqueeze(-1), 0)
    output.copy_(slots.float().sum(dim=1))


def _softmax_top_k(
    weights: Any, ids: Any, _sources: Any, logits: Any, renormalize: bool, bias: Any, _padding: Any
) -> None:
    _choose(weights, ids, logits.float().softmax(dim=1), renormalize, bias)


def _sigmoid_top_k(
    weights: Any,
    ids: Any,
    _sources: Any,
    logits: Any,
    renormalize: bool,
    bias: Any,
    scaling: float,
    _padding: Any,
) -> None:
    _choose(weights, ids, logits.float().sigmoid(), renormalize, bias)
    weights *= scaling


def _choose(weights: Any, ids: Any, scores: Any, renormalize: bool, bias: Any) -> None:
    chosen = (scores if bias is None else scores + bias).topk(ids.shape[1]).indices
    ids.copy_(chosen)
    weights.copy_(scores.gather(1, chosen))
    if renormalize:
        weights /= weights.sum(dim=1, keepdim=True)


def _align(
    topk_ids: Any,
    experts: int,
    block: int,
    sorted_slots: Any,
    block_experts: Any,
    total: Any,
    expert_map: Any = None,
    scatter: Any = None,
) -> None:
    assert scatter is None, "the stand-in for moe_align_block_size gives no scatter index"
    ids = topk_ids if expert_map is None else expert_map[topk_ids]
    align_slots(ids, range(experts), block, sorted_slots, block_experts, total)

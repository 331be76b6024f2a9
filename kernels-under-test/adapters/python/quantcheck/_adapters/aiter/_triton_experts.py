"""One batch's way through the Triton MoE kernels that AITER had until its pull request 4833."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
import triton

from quantcheck import Call
from quantcheck._adapters._engine import Engine

MODES = ("use_fp8_w8a8", "use_int8_w8a16", "use_int4_w4a16")


class Operand(NamedTuple):
    values: torch.Tensor
    scales: torch.Tensor | None = None
    zero_points: torch.Tensor | None = None
    #: The outputs and inputs that share a weight's scale.
    block: list[int] | None = None


def present_in(aiter: Engine) -> bool:
    return aiter.find_optional("ops.triton.moe.moe_op") is not None


class Kernels:
    def __init__(self, aiter: Engine) -> None:
        moe = "ops.triton.moe"
        parameters = (*MODES, "block_shape", "config")
        self.align = aiter.find(f"{moe}.moe_align_block_size:moe_align_block_size_triton")
        self.gemm = aiter.find(f"{moe}.moe_op:fused_moe", takes=parameters)
        self.gemm_silu = aiter.find(f"{moe}.moe_op_silu_fused:fused_moe_silu", takes=parameters)
        self.sum = aiter.find(f"{moe}.reduce:reduce_grouped")
        self.config = aiter.find("ops.triton.utils.moe_config_utils:get_optimal_moe_config")
        self.triton_types = aiter.find("ops.triton.utils.types:torch_to_triton_dtype")


class Batch:
    """A call's slots, sorted by expert. `mode` is one of MODES, or None for float weights."""

    def __init__(self, kernels: Kernels, call: Call, experts: int, mode: str | None) -> None:
        self._kernels = kernels
        self._ids, self._weights = call["topk_ids"], call["topk_weights"]
        self._output = call["output"]
        self._mode = {name: name == mode for name in MODES}
        self._config = kernels.config(self._output.dtype, **self._mode, M=len(self._ids))

        slots, block = self._ids.numel(), self._config["BLOCK_SIZE_M"]
        most = slots + experts * (block - 1)
        # The slots by expert, padded to whole blocks; each block's expert; the padded count.
        self._order = (
            self._ids.new_full((most,), slots),
            self._ids.new_empty(triton.cdiv(most, block)),
            self._ids.new_empty(1),
        )
        kernels.align(self._ids, experts, block, *self._order)

    def gate_up(self, tokens: Operand, weights: Operand) -> torch.Tensor:
        result = self._unwritten(*self._ids.shape, weights.values.shape[1])
        self._launch(self._kernels.gemm, tokens, weights, result, from_slots=False)
        return result.flatten(0, 1)

    def gate_up_and_silu(self, tokens: Operand, weights: Operand) -> torch.Tensor:
        result = self._unwritten(self._ids.numel(), weights.values.shape[1] // 2)
        self._launch(self._kernels.gemm_silu, tokens, weights, result, from_slots=False)
        return result

    def down_and_sum(self, activated: Operand, weights: Operand) -> Any:
        result = self._unwritten(*self._ids.shape, self._output.shape[1])
        self._launch(self._kernels.gemm, activated, weights, result, from_slots=True)
        slots = torch.arange(self._ids.numel(), dtype=torch.int32, device=result.device)
        return self._kernels.sum(result.flatten(0, 1)[None], slots.view_as(self._ids), self._output)

    def _unwritten(self, *shape: int) -> torch.Tensor:
        return self._output.new_full(shape, torch.nan)

    def _launch(self, kernel: Any, a: Operand, b: Operand, c: Any, from_slots: bool) -> None:
        kernel(
            *(a.values, b.values, c, a.scales, b.scales, b.zero_points),
            *(self._weights, self._ids, *self._order),
            mul_routed_weight=from_slots,
            top_k=1 if from_slots else self._ids.shape[1],
            compute_type=self._kernels.triton_types[c.dtype],
            **self._mode,
            block_shape=b.block,
            config=self._config,
        )

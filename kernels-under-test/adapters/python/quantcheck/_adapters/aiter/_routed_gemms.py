"""The routing that AITER's `moe_gemm_*` kernels take."""

from __future__ import annotations

from typing import Any

import torch

from quantcheck import Call
from quantcheck._adapters._engine import Engine

ROUTED_PARAMETERS = ("routing_data", "gather_indx", "scatter_indx", "gammas", "out_dtype")


class Router:
    """AITER sorts slots by expert only as it routes, so it gets logits that pick the call's."""

    def __init__(self, aiter: Engine) -> None:
        self._routing = aiter.find("ops.triton.moe.moe_routing.routing:routing")

    def route(self, call: Call, experts: int) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arguments of the GEMM that gathers tokens, and of the one that sums their slots."""
        ids, weights = call["topk_ids"].long(), call["topk_weights"]
        tokens, top_k = ids.shape
        zeros = weights.new_zeros(tokens, experts)
        data, gather, scatter = self._routing(zeros.scatter(1, ids, 1.0), top_k)

        # The call's weights replace the softmax of those logits, in the order of the sorted slots.
        slot_experts = torch.repeat_interleave(data.expt_hist.long())
        gammas = zeros.scatter(1, ids, weights)[gather.long() // top_k, slot_experts]
        both = {"routing_data": data, "out_dtype": call["output"].dtype}
        return both | {"gather_indx": gather}, both | {"scatter_indx": scatter, "gammas": gammas}

"""The MoE module of vLLM's own model."""

from __future__ import annotations

from typing import Any

import torch

from quantcheck._adapters._blocks import BLOCK, Blocks
from quantcheck._adapters._engine import Engine, needed_by
from quantcheck._adapters.vllm._session import VllmSessions

LOADER = "model_executor.model_loader.utils"


class VllmBlocks(Blocks):
    def __init__(self, vllm: Engine, sessions: VllmSessions, backend: str) -> None:
        super().__init__(sessions, backend)
        self._creating = sessions.creating
        with needed_by(BLOCK):
            self._initialize = vllm.find(f"{LOADER}:initialize_model")
            self._process_weights = vllm.find(f"{LOADER}:process_weights_after_loading")
            self._forward_context = vllm.find("forward_context:set_forward_context")
            self._guard = vllm.find(
                "model_executor.layers.fused_moe.runner.moe_runner:RoutedScaleMode"
            ).OUTPUT_FP16_GUARD

    def _build(self, config: Any) -> Any:
        with self._creating(config, self._sessions.device):
            return self._initialize(config)

    def _apply(self, config: Any, block: Any, tokens: Any) -> Any:
        self._process_weights(block, config.model_config, self._sessions.device)
        with self._forward_context(None, config):
            # vLLM runs some architectures through transformers' own modules, which take a batch.
            if type(block).__module__.startswith("transformers."):
                return block(tokens[None])[0]
            output = block(tokens)
        # In float16, DeepSeek's whole layer is divided by the routed scaling, against overflow.
        if block.experts.routed_scale_mode is self._guard and tokens.dtype == torch.float16:
            return output * block.experts.routed_scaling_factor
        return output

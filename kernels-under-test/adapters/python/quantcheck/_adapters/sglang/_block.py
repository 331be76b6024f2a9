"""The MoE module of SGLang's own model."""

from __future__ import annotations

from typing import Any

import torch

from quantcheck._adapters._blocks import BLOCK, Blocks
from quantcheck._adapters._engine import Engine, needed_by
from quantcheck._adapters.sglang._loading import SglangModels
from quantcheck._adapters.sglang._session import Config, SglangSessions


class SglangBlocks(Blocks):
    _sessions: SglangSessions

    def __init__(
        self, sglang: Engine, sessions: SglangSessions, models: SglangModels, backend: str
    ) -> None:
        super().__init__(sessions, backend)
        self._models = models
        with needed_by(BLOCK):
            self._process_weights = sglang.find(
                "srt.model_loader.loader:DefaultModelLoader.postprocess_weights"
            )

    def _build(self, config: Config) -> Any:
        return self._models.initialize(config, self._sessions.device)

    def _apply(self, config: Config, block: Any, tokens: Any) -> Any:
        with self._sessions.creating(config, torch.device("cpu")):
            self._process_weights(block, self._sessions.device)
        return block(tokens)

"""SGLang's own model for a checkpoint."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import torch

from quantcheck._adapters._blocks import BLOCK
from quantcheck._adapters._built_model import BuiltModel
from quantcheck._adapters._engine import Engine, needed_by
from quantcheck._adapters._experts import Experts
from quantcheck._adapters._models import LOADING_PATH, RESOLVE, Models
from quantcheck._adapters.sglang._session import Config, SglangSessions

LOADER = "srt.model_loader"


class SglangModels(Models):
    _sessions: SglangSessions

    def __init__(self, sglang: Engine, sessions: SglangSessions, experts: Experts) -> None:
        super().__init__(sessions, experts)
        with needed_by(RESOLVE, *LOADING_PATH):
            # Imports every model's class, so that _fresh_fused_mappings sees them.
            sglang.find("srt.models.registry")
        with needed_by(RESOLVE, BLOCK):
            loader = f"{LOADER}.loader"
            self._initialize = sglang.find(f"{loader}:_initialize_model", takes=["quant_config"])
            # Before 1.0, _initialize_model decided by itself whether shared experts are fused.
            self._shared_experts = sglang.find_optional(f"{loader}:resolve_model_shared_experts")
            self._model_settings = sglang.find("srt.runtime_context:get_model")
        with needed_by(*LOADING_PATH):
            self._get_model = sglang.find(f"{LOADER}:get_model", takes=["device_config"])
            self._device_config = sglang.find("srt.configs.device_config:DeviceConfig")

    def initialize(self, config: Config, device: torch.device) -> Any:
        """The model, with no weights loaded."""
        quant_config = self._sessions.quant_config(config)
        layout: Any = nullcontext()
        if self._shared_experts:
            shared_experts = self._shared_experts(config.model, config.load)
            layout = self._model_settings().override(shared_experts=shared_experts)
        with layout, self._sessions.creating(config, device):
            return self._initialize(config.model, config.load, quant_config=quant_config)

    def _build(self, config: Config) -> BuiltModel:
        return BuiltModel(self.initialize(config, torch.device("meta")))

    def _load(self, config: Config) -> BuiltModel:
        model = self._get_model(
            model_config=config.model,
            load_config=config.load,
            device_config=self._device_config(self._sessions.device.type),
        )
        return BuiltModel(model)

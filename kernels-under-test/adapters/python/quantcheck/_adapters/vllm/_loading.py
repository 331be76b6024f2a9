"""vLLM's own model for a checkpoint."""

from __future__ import annotations

from typing import Any

import torch

from quantcheck._adapters._blocks import BLOCK
from quantcheck._adapters._built_model import BuiltModel
from quantcheck._adapters._engine import Engine, needed_by
from quantcheck._adapters._experts import Experts
from quantcheck._adapters._models import LOADING_PATH, RESOLVE, Models
from quantcheck._adapters._sessions import Launch
from quantcheck._adapters.vllm._session import VllmSessions

LOADER = "model_executor.model_loader"


class VllmModels(Models):
    def __init__(self, vllm: Engine, sessions: VllmSessions, experts: Experts) -> None:
        super().__init__(sessions, experts)
        self._creating = sessions.creating
        with needed_by(RESOLVE, *LOADING_PATH, BLOCK):
            self._model_class = vllm.find(f"{LOADER}.utils:get_model_architecture")
            vllm.find("model_executor.models.utils:WeightsMapper.apply_list")
            # Attention never runs here, and its latent form takes only real models' head sizes.
            vllm.replace("model_executor.layers.mla:MLAAttention", torch.nn.Identity)
        with needed_by(RESOLVE):
            self._initialize = vllm.find(f"{LOADER}.utils:initialize_model")
        with needed_by(*LOADING_PATH):
            self._get_model = vllm.find(f"{LOADER}:get_model", takes=["vllm_config"])

    def _configure(self, launch: Launch) -> Any:
        config = super()._configure(launch)
        # Imports the model's classes, so that _fresh_fused_mappings sees them.
        self._model_class(config.model_config)
        return config

    def _build(self, config: Any) -> BuiltModel:
        with self._creating(config, torch.device("meta")):
            return _by_stored_names(self._initialize(config))

    def _load(self, config: Any) -> BuiltModel:
        return _by_stored_names(self._get_model(vllm_config=config))


def _by_stored_names(model: Any) -> BuiltModel:
    mapper = getattr(model, "hf_to_vllm_mapper", None)

    def rename(module: str) -> str | None:
        # The mapper's rules are written for tensors.
        names = mapper.apply_list([f"{module}.weight"]) if mapper else []
        return names[0].removesuffix(".weight") if names else None

    return BuiltModel(model, rename)

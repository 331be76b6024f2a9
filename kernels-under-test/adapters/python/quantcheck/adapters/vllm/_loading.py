"""vLLM's own model for a checkpoint: what it chooses for each module, and what each computes."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch

from quantcheck import Call, Refusal
from quantcheck.adapters._engine import Engine
from quantcheck.adapters._models import BuiltModel, errors_as_refusals, fresh_fused_mappings
from quantcheck.adapters.vllm._moe import Experts, Loaded
from quantcheck.adapters.vllm._session import Sessions

LOADER = "model_executor.model_loader"


class Models:
    def __init__(self, vllm: Engine, sessions: Sessions, experts: Experts) -> None:
        self._sessions = sessions
        self._experts = experts
        self._model_class = vllm.find(f"{LOADER}.utils:get_model_architecture")
        self._initialize = vllm.find(f"{LOADER}.utils:initialize_model")
        self._get_model = vllm.find(f"{LOADER}:get_model", takes=["vllm_config"])
        vllm.find("model_executor.models.utils:WeightsMapper.apply_list")
        # Attention never runs here, and its latent form takes only real models' head sizes.
        vllm.find("model_executor.layers.mla:MLAAttention")
        vllm.find("model_executor.layers.mla").MLAAttention = torch.nn.Identity
        # A case loads several modules of one model, on each rank.
        self._latest: tuple[object, ...] = ()
        self._ranks: dict[int, tuple[Any, BuiltModel]] = {}

    def resolve(self, call: Call) -> None:
        with errors_as_refusals():
            config = self._configure(call)
            meta = torch.device("meta")
            with (
                fresh_fused_mappings(),
                self._sessions.on_rank(config, 0),
                self._sessions.creating(config, meta),
            ):
                model = self._initialize(config)
        _by_stored_names(model).answer(call)

    def load(self, call: Call) -> None:
        config, model = self._loaded_model(call)
        name = call["module"].split()[0]
        if (module := model.module(name)) is None:
            raise Refusal(f"vLLM's model has no module for {name}")
        call.keep(Loaded(config, call["tp_rank"], module))

    def forward(self, call: Call) -> Any:
        loaded = call.state
        if "topk_ids" in call:
            return self._experts.apply(call, loaded.module, call["input"])
        with self._sessions.on_rank(loaded.config, loaded.rank):
            return loaded.module.quant_method.apply(loaded.module, call["input"], None)

    def _loaded_model(self, call: Call) -> tuple[Any, BuiltModel]:
        written = Path(call["checkpoint"]).stat().st_mtime_ns
        request = (written, *(call[key] for key in ("checkpoint", "tp_size", "method", "backend")))
        if request != self._latest:
            self._latest, self._ranks = request, {}
        if (rank := call["tp_rank"]) not in self._ranks:
            with errors_as_refusals():
                config = self._configure(call)
                with fresh_fused_mappings(), self._sessions.on_rank(config, rank):
                    model = self._get_model(vllm_config=config)
            self._ranks[rank] = config, _by_stored_names(model)
        return self._ranks[rank]

    def _configure(self, call: Call) -> Any:
        config = self._sessions.configure(
            call["checkpoint"],
            ranks=call["tp_size"],
            method=call["method"],
            backend=call["backend"],
        )
        # Imports the model's classes, so that fresh_fused_mappings sees them.
        self._model_class(config.model_config)
        return config


def _by_stored_names(model: Any) -> BuiltModel:
    mapper = getattr(model, "hf_to_vllm_mapper", None)

    def rename(module: str) -> str | None:
        # The mapper's rules are written for tensors.
        names = mapper.apply_list([f"{module}.weight"]) if mapper else []
        return names[0].removesuffix(".weight") if names else None

    return BuiltModel(model, rename)

"""One layer's experts, under the method that SGLang selects."""

from __future__ import annotations

from typing import Any

import torch

from quantcheck import Refusal
from quantcheck._adapters._engine import Engine, needed_by
from quantcheck._adapters._experts import MOE_PATH, Experts, expert_sizes
from quantcheck._adapters._models import LOADING_PATH
from quantcheck._adapters._stored_experts import StoredExperts
from quantcheck._adapters.sglang._session import Config, SglangSessions

EXPERT_COUNT_KEYS = ("num_experts", "num_local_experts", "n_routed_experts")


class SglangExperts(Experts):
    _sessions: SglangSessions

    def __init__(self, sglang: Engine, sessions: SglangSessions, backend: str) -> None:
        super().__init__(sessions, backend)
        with needed_by(*MOE_PATH):
            self._layer_class = sglang.find("srt.layers.moe.ep_moe.layer:get_moe_impl_class")
            self._routes = sglang.find(
                "srt.layers.moe.fused_moe_triton.layer:FusedMoE.make_expert_params_mapping"
            )
            self._process_weights = sglang.find(
                "srt.model_loader.loader:DefaultModelLoader.postprocess_weights"
            )
        with needed_by(*MOE_PATH, *LOADING_PATH):
            self._routing = sglang.find("srt.layers.moe.topk:StandardTopKOutput")

    def _load(self, config: Config, stored: StoredExperts) -> Any:
        text = config.model.hf_text_config
        count = next(getattr(text, key) for key in EXPERT_COUNT_KEYS if hasattr(text, key))
        quant_config = self._sessions.quant_config(config)
        with self._sessions.creating(config, self._sessions.device):
            layer = self._layer_class(quant_config)(
                num_experts=count,
                **expert_sizes(text),
                layer_id=stored.layer,
                quant_config=quant_config,
                prefix=stored.prefix,
            )
        parameters = dict(layer.named_parameters(prefix="experts"))
        routes = self._routes(*stored.projections(), count)
        for name, tensor in stored.tensors():
            route = next((route for route in routes if route[1] in name), None)
            if route is None:
                raise Refusal(f"SGLang's mapping has no place for {name}")
            fused, projection, expert, shard = route
            target = name.replace(projection, fused)
            # SGLang's models also pass over a tensor for which the method made no parameter.
            if (parameter := parameters.get(target)) is not None:
                parameter.weight_loader(parameter, tensor, target, shard_id=shard, expert_id=expert)
        return layer

    def _process(self, config: Config, layer: Any) -> None:
        with self._sessions.creating(config, torch.device("cpu")):
            self._process_weights(layer, self._sessions.device)

    def _apply(self, config: Config, layer: Any, tokens: Any, ids: Any, weights: Any) -> Any:
        # Some methods check the shape of the router's logits, which the routing here replaces.
        logits = weights.new_zeros(len(tokens), layer.num_experts)
        # DeepSeek's layer also applies the router's last factor, which these weights include.
        layer.moe_runner_config.routed_scaling_factor = None
        return layer(tokens, self._routing(weights, ids, logits))

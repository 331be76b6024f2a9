"""One layer's experts, under the method that vLLM selects."""

from __future__ import annotations

from typing import Any, get_args

import torch

from quantcheck import Refusal
from quantcheck._adapters._blocks import BLOCK
from quantcheck._adapters._engine import Engine, needed_by
from quantcheck._adapters._experts import MOE_PATH, Experts, expert_sizes
from quantcheck._adapters._models import LOADING_PATH
from quantcheck._adapters._stored_experts import StoredExperts
from quantcheck._adapters.vllm._session import VllmSessions

LAYERS = "model_executor.layers.fused_moe"


def backend_names(vllm: Engine) -> list[str]:
    """What --moe-backend takes. Where a platform may add names, vLLM's own are a type apart."""
    own = vllm.find("config.kernel:InTreeMoEBackend", "config.kernel:MoEBackend")
    added = vllm.find_optional("platforms:current_platform.get_moe_backends")
    return [*get_args(own), *(added() if added else ())]


class VllmExperts(Experts):
    def __init__(self, vllm: Engine, sessions: VllmSessions, backend: str) -> None:
        super().__init__(sessions, backend)
        self._creating = sessions.creating
        with needed_by(*MOE_PATH):
            self._create = vllm.find(
                f"{LAYERS}.layer:FusedMoEFactory", takes=["ckpt_names", "quant_config", "prefix"]
            )
            vllm.find("config:ModelConfig.get_num_experts")
            self._loader = vllm.find("model_executor.models.utils:AutoWeightsLoader")
            self._process_weights = vllm.find(
                "model_executor.model_loader.utils:process_weights_after_loading"
            )
        with needed_by(*MOE_PATH, *LOADING_PATH, BLOCK):
            vllm.find(
                f"{LAYERS}.routed_experts:RoutedExperts.forward_modular",
                takes=["topk_weights", "topk_ids"],
            )
            self._forward_context = vllm.find("forward_context:set_forward_context")
            vllm.find("v1.worker.workspace:init_workspace_manager")(sessions.device)

    def _load(self, config: Any, stored: StoredExperts) -> Any:
        with self._creating(config, self._sessions.device):
            runner = self._create(
                num_experts=config.model_config.get_num_experts(),
                **expert_sizes(config.model_config.hf_text_config),
                quant_config=config.quant_config,
                prefix=stored.prefix,
                ckpt_names=stored.projections(),
            )
        block = torch.nn.ModuleDict({"experts": runner})
        block.quant_config = config.quant_config
        self._loader(block).load_weights(stored.tensors())
        return runner.routed_experts

    def _process(self, config: Any, layer: Any) -> None:
        self._process_weights(layer, config.model_config, self._sessions.device)

    def _apply(self, config: Any, layer: Any, tokens: Any, ids: Any, weights: Any) -> Any:
        if layer.quant_method.is_monolithic:
            raise Refusal("this back end routes by itself; ask for another with --set backend=")
        # Some methods round the hidden size up. vLLM's runner then pads the tokens, as here.
        hidden = tokens.shape[1]
        if not layer.quant_method.skip_forward_padding and layer.moe_config.hidden_dim > hidden:
            tokens = torch.nn.functional.pad(tokens, (0, layer.moe_config.hidden_dim - hidden))
        with self._forward_context(None, config):
            return layer.forward_modular(tokens, topk_weights=weights, topk_ids=ids)[:, :hidden]

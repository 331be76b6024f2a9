"""One layer's experts, created, loaded, processed and applied by the method that vLLM selects."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from quantcheck import Call, Refusal
from quantcheck.adapters._engine import Engine
from quantcheck.adapters._models import errors_as_refusals
from quantcheck.adapters.vllm._session import Sessions

LAYERS = "model_executor.layers.fused_moe"


@dataclass
class Loaded:
    config: Any
    rank: int
    module: Any


class StoredExperts:
    """The tensors of one layer's experts."""

    def __init__(self, folder: Path, layer: int) -> None:
        pattern = re.compile(rf"(.*\blayers\.{layer}\.\w+\.experts)\.(.+)")
        self.prefix = ""
        self._names: dict[Path, list[str]] = {}
        for file in sorted(folder.glob("*.safetensors")):
            with safe_open(file, "pt") as tensors:
                for match in filter(None, map(pattern.fullmatch, tensors.keys())):
                    self.prefix = match[1]
                    self._names.setdefault(file, []).append(match[2])
        if not self.prefix:
            raise Refusal(f"{folder} has no experts in layer {layer}")

    def projections(self) -> tuple[str, str, str]:
        numbered = any(".w1." in name for names in self._names.values() for name in names)
        return ("w1", "w2", "w3") if numbered else ("gate_proj", "down_proj", "up_proj")

    def tensors(self) -> Iterator[tuple[str, Any]]:
        for file, names in self._names.items():
            with safe_open(file, "pt") as tensors:
                for name in names:
                    yield f"experts.{name}", tensors.get_tensor(f"{self.prefix}.{name}")


class Experts:
    def __init__(self, vllm: Engine, sessions: Sessions, backend: str) -> None:
        self._sessions = sessions
        self._backend = backend
        self._create = vllm.find(
            f"{LAYERS}.layer:FusedMoEFactory", takes=["ckpt_names", "quant_config", "prefix"]
        )
        vllm.find("config:ModelConfig.get_num_experts")
        self._loader = vllm.find("model_executor.models.utils:AutoWeightsLoader")
        vllm.find(
            f"{LAYERS}.routed_experts:RoutedExperts.forward_modular",
            takes=["topk_weights", "topk_ids"],
        )
        self._process = vllm.find("model_executor.model_loader.utils:process_weights_after_loading")
        self._forward_context = vllm.find("forward_context:set_forward_context")
        vllm.find("v1.worker.workspace:init_workspace_manager")(sessions.device)

    def load(self, call: Call) -> None:
        by_expert = call["ep_size"] > 1
        # vLLM splits by expert or by tensor, never both. Asked for both, the first of each group
        # of tensor-parallel ranks holds the whole experts, and the others hold nothing.
        if by_expert and call["tp_rank"] > 0:
            call.keep(None)
            return
        split = "ep" if by_expert else "tp"
        ranks, rank = call[f"{split}_size"], call[f"{split}_rank"]
        stored = StoredExperts(Path(call["checkpoint"]), call["layer"])
        with errors_as_refusals():
            config = self._sessions.configure(
                call["checkpoint"], ranks=ranks, expert_parallel=by_expert, backend=self._backend
            )
            with self._sessions.on_rank(config, rank):
                with self._sessions.creating(config, self._sessions.device):
                    runner = self._new_layer(config, stored)
                block = torch.nn.ModuleDict({"experts": runner})
                block.quant_config = config.quant_config
                self._loader(block).load_weights(stored.tensors())
        call.keep(Loaded(config, rank, runner))
        method = runner.routed_experts.quant_method
        call.fact("method", type(method).__name__)

    def process(self, call: Call) -> None:
        if (loaded := call.state) is None:
            return
        with errors_as_refusals(), self._sessions.on_rank(loaded.config, loaded.rank):
            self._process(loaded.module, loaded.config.model_config, self._sessions.device)

    def forward(self, call: Call) -> Any:
        if call.state is None:
            return torch.zeros_like(call["hidden_states"])
        return self.apply(call, call.state.module.routed_experts, call["hidden_states"])

    def apply(self, call: Call, experts: Any, tokens: Any) -> Any:
        if experts.quant_method.is_monolithic:
            raise Refusal("this back end routes by itself; ask for another with --set backend=")
        if self._sessions.device.type == "cpu" and tokens.dtype == torch.bfloat16:
            raise Refusal("Triton's interpreter cannot multiply bfloat16")
        config = call.state.config
        with self._sessions.on_rank(config, call.state.rank), self._forward_context(None, config):
            # Some back ends write their result over the tokens.
            return experts.forward_modular(
                tokens.clone(), topk_weights=call["topk_weights"], topk_ids=call["topk_ids"]
            )

    def _new_layer(self, config: Any, stored: StoredExperts) -> Any:
        text = config.model_config.hf_text_config
        return self._create(
            num_experts=config.model_config.get_num_experts(),
            top_k=text.num_experts_per_tok,
            hidden_size=text.hidden_size,
            intermediate_size=getattr(text, "moe_intermediate_size", 0) or text.intermediate_size,
            quant_config=config.quant_config,
            prefix=stored.prefix,
            ckpt_names=stored.projections(),
        )

"""The `moe` operations, as far as they are the same for every whole engine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from quantcheck import Call, Implementation
from quantcheck._adapters._emulation import refuse_uncompiled_bfloat16
from quantcheck._adapters._sessions import Launch, Loaded, Sessions, errors_as_refusals
from quantcheck._adapters._stored_experts import StoredExperts

# The operations that load and process one layer's experts. They go together: a suite that found
# only `moe.process` missing would run the kernel on weights that were never processed.
MOE_PATH = ("moe.load", "moe.process", "moe.forward")


def expert_sizes(text_config: Any) -> dict[str, int]:
    """By the names that vLLM's and SGLang's layers both give them."""
    width = getattr(text_config, "moe_intermediate_size", 0) or text_config.intermediate_size
    return {
        "top_k": text_config.num_experts_per_tok,
        "hidden_size": text_config.hidden_size,
        "intermediate_size": width,
    }


class Experts(ABC):
    """One layer's experts, created, loaded, processed and applied by the engine's own method."""

    def __init__(self, sessions: Sessions, backend: str) -> None:
        self._sessions = sessions
        self._backend = backend

    @abstractmethod
    def _load(self, config: Any, stored: StoredExperts) -> Any:
        """A new layer that holds the stored tensors."""

    @abstractmethod
    def _process(self, config: Any, layer: Any) -> None: ...

    @abstractmethod
    def _apply(self, config: Any, layer: Any, tokens: Any, ids: Any, weights: Any) -> Any: ...

    def offer(self, implementation: Implementation) -> None:
        implementation.operation("moe.load")(self.load)
        implementation.operation("moe.process")(self.process)
        implementation.operation("moe.forward")(self.forward)

    def load(self, call: Call) -> None:
        launch = Launch(call["checkpoint"], call["tp_size"], call["ep_size"], "", self._backend)
        rank = call["ep_rank"] * launch.tp + call["tp_rank"]
        stored = StoredExperts(call)
        with errors_as_refusals():
            config = self._sessions.configure(launch)
            with self._sessions.on_rank(config, rank):
                call.keep(Loaded(config, rank, self._load(config, stored)))

    def process(self, call: Call) -> None:
        loaded = call.state
        with errors_as_refusals(), self._sessions.on_rank(loaded.config, loaded.rank):
            self._process(loaded.config, loaded.module)

    def forward(self, call: Call, tokens_name: str = "hidden_states") -> Any:
        loaded, tokens = call.state, call[tokens_name]
        refuse_uncompiled_bfloat16(tokens)
        routing = call["topk_ids"], call["topk_weights"]
        with self._sessions.on_rank(loaded.config, loaded.rank):
            # Some back ends write their result over the tokens.
            return self._apply(loaded.config, loaded.module, tokens.clone(), *routing)

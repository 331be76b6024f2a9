"""`moe.block`, as far as it is the same for every whole engine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from quantcheck import Call, Implementation
from quantcheck._adapters._emulation import refuse_uncompiled_bfloat16
from quantcheck._adapters._sessions import Launch, Sessions, errors_as_refusals

BLOCK = "moe.block"
BLOCK_FAMILIES = "qwen3_moe mixtral qwen2_moe deepseek_v2 deepseek_v3"


class Blocks(ABC):
    """The MoE module of the engine's own model, with its router and its shared experts."""

    def __init__(self, sessions: Sessions, backend: str) -> None:
        self._sessions = sessions
        self._backend = backend

    @abstractmethod
    def _build(self, config: Any) -> Any:
        """The whole model, with room for its weights."""

    @abstractmethod
    def _apply(self, config: Any, block: Any, tokens: Any) -> Any:
        """Processes the block's weights, and runs it."""

    def offer(self, implementation: Implementation) -> None:
        implementation.operation(BLOCK)(self.run)
        implementation.declare("moe.block_families", BLOCK_FAMILIES)

    def run(self, call: Call) -> Any:
        tokens = call["hidden_states"]
        refuse_uncompiled_bfloat16(tokens)
        with errors_as_refusals():
            config = self._sessions.configure(Launch(call["checkpoint"], backend=self._backend))
        with self._sessions.on_rank(config, 0):
            with errors_as_refusals():
                model = self._build(config)
                model.load_weights(_tensors_in(Path(call["checkpoint"])))
            # Some back ends write their result over the tokens.
            return self._apply(config, model.get_submodule(call["block"]), tokens.clone())


def _tensors_in(folder: Path) -> Iterator[tuple[str, Any]]:
    for file in sorted(folder.glob("*.safetensors")):
        yield from load_file(file).items()

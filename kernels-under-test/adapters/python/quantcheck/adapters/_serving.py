"""The `moe` and `loading` operations, as far as they are the same for every whole engine."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from safetensors import safe_open

from quantcheck import Call, Implementation, Refusal
from quantcheck.adapters._models import BuiltModel, errors_as_refusals, fresh_fused_mappings


@dataclass(frozen=True)
class Launch:
    """What a user would give the engine's server. An empty name leaves the choice to the engine."""

    checkpoint: str
    tp: int = 1
    ep: int = 1
    method: str = ""
    backend: str = ""


class Sessions(Protocol):
    device: torch.device

    def configure(self, launch: Launch) -> Any:
        """The engine's own configuration."""

    def on_rank(self, config: Any, rank: int) -> AbstractContextManager[None]:
        """Sets the engine up as one of `tp * ep` ranks, among which `tp` varies fastest."""


@dataclass
class Loaded:
    config: Any
    rank: int
    module: Any


class StoredExperts:
    """The tensors of one layer's experts."""

    def __init__(self, folder: Path, layer: int) -> None:
        pattern = re.compile(rf"(.*\blayers\.{layer}\.\w+\.experts)\.(.+)")
        self.layer = layer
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
        """The names of gate, down and up."""
        numbered = any(".w1." in name for names in self._names.values() for name in names)
        return ("w1", "w2", "w3") if numbered else ("gate_proj", "down_proj", "up_proj")

    def tensors(self) -> Iterator[tuple[str, Any]]:
        for file, names in self._names.items():
            with safe_open(file, "pt") as tensors:
                for name in names:
                    yield f"experts.{name}", tensors.get_tensor(f"{self.prefix}.{name}")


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
        call.keep(self._loaded(call))

    def process(self, call: Call) -> None:
        self._processed(call.state)

    def load_and_process(self, call: Call) -> None:
        call.keep(self._processed(self._loaded(call)))

    def forward(self, call: Call, tokens_name: str = "hidden_states") -> Any:
        loaded, tokens = call.state, call[tokens_name]
        if self._sessions.device.type == "cpu" and tokens.dtype == torch.bfloat16:
            raise Refusal("Triton's interpreter cannot multiply bfloat16")
        routing = call["topk_ids"], call["topk_weights"]
        with self._sessions.on_rank(loaded.config, loaded.rank):
            # Some back ends write their result over the tokens.
            return self._apply(loaded.config, loaded.module, tokens.clone(), *routing)

    def _loaded(self, call: Call) -> Loaded:
        launch = Launch(call["checkpoint"], call["tp_size"], call["ep_size"], "", self._backend)
        rank = call["ep_rank"] * launch.tp + call["tp_rank"]
        stored = StoredExperts(Path(launch.checkpoint), call["layer"])
        with errors_as_refusals():
            config = self._sessions.configure(launch)
            with self._sessions.on_rank(config, rank):
                return Loaded(config, rank, self._load(config, stored))

    def _processed(self, loaded: Loaded) -> Loaded:
        with errors_as_refusals(), self._sessions.on_rank(loaded.config, loaded.rank):
            self._process(loaded.config, loaded.module)
        return loaded


class Models(ABC):
    """The engine's own model: what it chooses for each module, and what each computes."""

    def __init__(self, sessions: Sessions, experts: Experts) -> None:
        self._sessions = sessions
        self._experts = experts
        # A case loads several modules of one model, on each rank.
        self._latest: tuple[Launch, int] | None = None
        self._ranks: dict[int, tuple[Any, BuiltModel]] = {}

    @abstractmethod
    def _build(self, config: Any) -> BuiltModel:
        """The model on PyTorch's meta device, with no weights."""

    @abstractmethod
    def _load(self, config: Any) -> BuiltModel:
        """The model with its weights loaded and processed."""

    def _configure(self, launch: Launch) -> Any:
        return self._sessions.configure(launch)

    def resolve(self, call: Call) -> None:
        with errors_as_refusals():
            config = self._configure(_launch_of(call))
            with fresh_fused_mappings(), self._sessions.on_rank(config, 0):
                model = self._build(config)
        model.answer(call)

    def load(self, call: Call) -> None:
        config, model = self._loaded_model(_launch_of(call), call["tp_rank"])
        name = call["module"].split()[0]
        if (module := model.module(name)) is None:
            raise Refusal(f"the engine's model has no module for {name}")
        call.keep(Loaded(config, call["tp_rank"], module))

    def forward(self, call: Call) -> Any:
        if "topk_ids" in call:
            return self._experts.forward(call, "input")
        loaded = call.state
        with self._sessions.on_rank(loaded.config, loaded.rank):
            return loaded.module.quant_method.apply(loaded.module, call["input"], None)

    def _loaded_model(self, launch: Launch, rank: int) -> tuple[Any, BuiltModel]:
        request = launch, Path(launch.checkpoint).stat().st_mtime_ns
        if request != self._latest:
            self._latest, self._ranks = request, {}
        if rank not in self._ranks:
            with errors_as_refusals():
                config = self._configure(launch)
                with fresh_fused_mappings(), self._sessions.on_rank(config, rank):
                    self._ranks[rank] = config, self._load(config)
        return self._ranks[rank]


def _launch_of(call: Call) -> Launch:
    return Launch(call["checkpoint"], call["tp_size"], 1, call["method"], call["backend"])

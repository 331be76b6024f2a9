"""The `loading` operations, as far as they are the same for every whole engine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from quantcheck import Call, Refusal
from quantcheck._adapters._built_model import BuiltModel
from quantcheck._adapters._experts import Experts
from quantcheck._adapters._sessions import Launch, Loaded, Sessions, errors_as_refusals

RESOLVE = "loading.resolve"
LOADING_PATH = ("loading.load", "loading.forward")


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
            with _fresh_fused_mappings(), self._sessions.on_rank(config, 0):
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
                with _fresh_fused_mappings(), self._sessions.on_rank(config, rank):
                    self._ranks[rank] = config, self._load(config)
        return self._ranks[rank]


def _launch_of(call: Call) -> Launch:
    return Launch(call["checkpoint"], call["tp_size"], 1, call["method"], call["backend"])


@contextmanager
def _fresh_fused_mappings() -> Iterator[None]:
    """Undoes what building a model adds to its class's mapping from fused names to shards.

    A server builds one model. Here, what one case added would hide a fault from the next.
    """
    saved = []
    classes = [torch.nn.Module]
    while classes:
        each = classes.pop()
        classes += each.__subclasses__()
        if isinstance(mapping := vars(each).get("packed_modules_mapping"), dict):
            saved.append((mapping, dict(mapping)))
    try:
        yield
    finally:
        for mapping, entries in saved:
            mapping.clear()
            mapping.update(entries)

"""The `linear` operations of a loader, as far as they are the same for every whole engine."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from safetensors import safe_open

from quantcheck import Call, Implementation
from quantcheck._adapters._emulation import refuse_uncompiled_bfloat16
from quantcheck._adapters._engine import Engine, needed_by
from quantcheck._adapters._sessions import Launch, Loaded, Sessions, errors_as_refusals

LINEAR_PATH = ("linear.load", "linear.process", "linear.forward")
# What vLLM's and SGLang's loaders both call the shards of a module, by how many there are.
SHARD_IDS: dict[int, tuple[int | str, ...]] = {2: (0, 1), 3: ("q", "k", "v")}
LAYER_CLASSES = ("RowParallel", "ColumnParallel", "MergedColumnParallel", "QKVParallel")


def stored_tensors(checkpoint: str, module: str) -> Iterator[tuple[str, Any]]:
    """A module's tensors, by their names below it."""
    for file in sorted(Path(checkpoint).glob("*.safetensors")):
        with safe_open(file, "pt") as tensors:
            for name in tensors.keys():  # noqa: SIM118 (it is no dict)
                if name.startswith(f"{module}."):
                    yield name.removeprefix(f"{module}."), tensors.get_tensor(name)


class Linears(ABC):
    """One dense module, created, loaded, processed and applied by the engine's own layer."""

    def __init__(self, engine: Engine, layers: str, sessions: Sessions) -> None:
        self._sessions = sessions
        with needed_by(*LINEAR_PATH):
            self._row, self._column, self._merged, self._qkv = (
                engine.find(f"{layers}:{name}Linear", takes=["quant_config", "prefix"])
                for name in LAYER_CLASSES
            )

    @abstractmethod
    def _load(self, config: Any, call: Call) -> Any:
        """A new layer that holds the stored tensors."""

    @abstractmethod
    def _process(self, config: Any, layer: Any) -> None: ...

    @abstractmethod
    def _apply(self, config: Any, layer: Any, call: Call) -> Any:
        """The layer's output. It reports the facts, unless `_load` has."""

    def offer(self, implementation: Implementation) -> None:
        implementation.declare("linear.tp", [1, 2, 4])
        implementation.operation("linear.load")(self.load)
        implementation.operation("linear.process")(self.process)
        implementation.operation("linear.forward")(self.forward)

    def load(self, call: Call) -> None:
        with errors_as_refusals():
            config = self._sessions.configure(Launch(call["checkpoint"], call["tp_size"]))
            with self._sessions.on_rank(config, call["tp_rank"]):
                call.keep(Loaded(config, call["tp_rank"], self._load(config, call)))

    def process(self, call: Call) -> None:
        loaded = call.state
        with errors_as_refusals(), self._sessions.on_rank(loaded.config, loaded.rank):
            self._process(loaded.config, loaded.module)

    def forward(self, call: Call) -> Any:
        loaded = call.state
        refuse_uncompiled_bfloat16(call["input"])
        with self._sessions.on_rank(loaded.config, loaded.rank):
            return self._apply(loaded.config, loaded.module, call)

    def _create(self, call: Call, quant_config: Any) -> Any:
        inputs, outputs = call["inputs"], [int(size) for size in call["outputs"].split()]
        common = {"bias": bool(call["bias"]), "quant_config": quant_config}
        common["prefix"] = call["module"]
        if call["parallel"] == "row":
            layer = self._row(inputs, outputs[0], **common)
            # Each rank is judged alone, before the sum over ranks.
            layer.reduce_results = False
            return layer
        if len(outputs) == 1:
            return self._column(inputs, outputs[0], **common)
        if len(outputs) == 2:
            return self._merged(inputs, outputs, **common)
        head = math.gcd(*outputs) // call["tp_size"]
        return self._qkv(inputs, head, outputs[0] // head, outputs[1] // head, **common)

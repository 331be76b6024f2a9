"""Finds one layer's experts in a checkpoint."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from safetensors import safe_open

from quantcheck import Call, Refusal


class StoredExperts:
    """The experts of the block that a `moe.load` call names."""

    def __init__(self, call: Call) -> None:
        self.layer: int = call["layer"]
        self.prefix = f"{call['block']}.experts"
        self._names: dict[Path, list[str]] = {}
        start = f"{self.prefix}."
        for file in sorted(Path(call["checkpoint"]).glob("*.safetensors")):
            with safe_open(file, "pt") as tensors:
                stored = tensors.keys()
            if names := [name.removeprefix(start) for name in stored if name.startswith(start)]:
                self._names[file] = names
        if not self._names:
            raise Refusal(f"{call['checkpoint']} has no experts in {call['block']}")

    def projections(self) -> tuple[str, str, str]:
        """The names of gate, down and up."""
        numbered = any(".w1." in name for names in self._names.values() for name in names)
        return ("w1", "w2", "w3") if numbered else ("gate_proj", "down_proj", "up_proj")

    def tensors(self) -> Iterator[tuple[str, Any]]:
        """By their names from "experts" on."""
        for file, names in self._names.items():
            with safe_open(file, "pt") as tensors:
                for name in names:
                    yield f"experts.{name}", tensors.get_tensor(f"{self.prefix}.{name}")

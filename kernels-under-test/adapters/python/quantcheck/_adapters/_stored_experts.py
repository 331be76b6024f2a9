"""Finds one layer's experts in a checkpoint."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from safetensors import safe_open

from quantcheck import Refusal


class StoredExperts:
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
        """By their names from "experts" on."""
        for file, names in self._names.items():
            with safe_open(file, "pt") as tensors:
                for name in names:
                    yield f"experts.{name}", tensors.get_tensor(f"{self.prefix}.{name}")

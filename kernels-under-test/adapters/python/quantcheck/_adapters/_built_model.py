"""Finds a checkpoint's modules in the model that an engine built of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from quantcheck import Call

# The last part of a module's name in a call, and what an engine may call that module.
ENGINE_NAMES = {
    "experts": ["experts.routed_experts"],
    "fused_qkv_a_proj": ["fused_qkv_a_proj_with_mqa"],
    "qkv": ["qkv_proj"],
}


class BuiltModel:
    """An engine's model, whose modules are found by their names on disk."""

    def __init__(self, model: Any, rename: Callable[[str], str | None] = str) -> None:
        self._rename = rename
        self._by_ending: dict[str, list[Any]] = {}
        for name, module in model.named_modules(remove_duplicate=False):
            if not any(True for _ in module.parameters(recurse=False)):
                continue
            parts = name.split(".")
            for start in range(len(parts)):
                self._by_ending.setdefault(".".join(parts[start:]), []).append(module)

    def module(self, stored: str) -> Any:
        """Engines rename prefixes, so this takes the longest ending that names one module."""
        *parents, last = (self._rename(stored) or stored).split(".")
        numbered = next((i for i, part in enumerate(parents) if part.isdigit()), len(parents))
        # The ending always keeps "layers.N", or whatever holds the module.
        for start in range(max(numbered, 1)):
            for name in [*ENGINE_NAMES.get(last, []), last]:
                found = self._by_ending.get(".".join([*parents[start:], name]), [])
                if len(found) == 1:
                    return found[0]
        return None

    def answer(self, call: Call) -> None:
        """Gives the facts of `loading.resolve`."""
        for line in call["modules"].splitlines():
            name, _kind, *shards = line.split()
            fused = self.module(name)
            # Some models leave the shards as modules of their own.
            parts = [self.module(shard) for shard in shards[::3]] if fused is None else [fused]
            if parts and all(part is not None for part in parts):
                call.fact(name, "quantized" if any(map(_expects_codes, parts)) else "float")


def _expects_codes(module: Any) -> bool:
    """By the parameters that were created: a method's name does not say what it will load."""
    return any(
        parameter.element_size() == 1 or not parameter.is_floating_point()
        for parameter in module.parameters(recurse=False)
    )

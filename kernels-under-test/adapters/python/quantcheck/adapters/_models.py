"""What the adapters of whole engines share: a built model's modules, ranks, and refusals."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from quantcheck import Call, Refusal

# The last part of a module's name in a call, and what an engine may call that module.
ENGINE_NAMES = {
    "experts": ["experts.routed_experts"],
    "fused_qkv_a_proj": ["fused_qkv_a_proj_with_mqa"],
    "qkv": ["qkv_proj"],
}


@contextmanager
def errors_as_refusals() -> Iterator[None]:
    """An engine refuses a checkpoint by raising while it loads, with no one type for that."""
    try:
        yield
    except (Refusal, ImportError, TypeError):
        # The last two say that the environment or the adapter is wrong, and not the checkpoint.
        raise
    except Exception as error:
        # Nor is a fault of the card or its driver a refusal. Older PyTorch has no class for it.
        if type(error).__name__ == "AcceleratorError":
            raise
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}:{frame.lineno}, in {frame.name}"
        raise Refusal(f"{type(error).__name__}: {error} ({place})") from error


@contextmanager
def fresh_fused_mappings() -> Iterator[None]:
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


@dataclass
class LoneRank:
    """Stands in for a process group. Ranks run one after another, so none ever communicates."""

    device: torch.device
    world_size: int = 1
    rank_in_group: int = 0
    is_first_rank = is_last_rank = True
    device_communicator = cpu_group = None
    local_rank = 0

    @property
    def device_group(self) -> LoneRank:
        return self

    def size(self) -> int:
        return self.world_size

    def rank(self) -> int:
        return self.rank_in_group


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
                call.fact(name, "quantized" if any(map(expects_codes, parts)) else "float")


def expects_codes(module: Any) -> bool:
    """By the parameters that were created: a method's name does not say what it will load."""
    return any(
        parameter.element_size() == 1 or not parameter.is_floating_point()
        for parameter in module.parameters(recurse=False)
    )

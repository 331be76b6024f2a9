"""How a whole engine is set up for one checkpoint and one rank."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch

from quantcheck import Refusal, option
from quantcheck._implementation import Skip, no_such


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


def chosen_backend(known: Callable[[], Iterable[str]]) -> str:
    """The value of `--set backend=`, or "". A slip in it would look like a refusal of each case."""
    backend = option("backend", "")
    if backend and backend not in (names := list(known())):
        raise no_such("back end", backend, names)
    return backend


@contextmanager
def errors_as_refusals() -> Iterator[None]:
    """An engine refuses a checkpoint by raising while it loads, with no one type for that."""
    try:
        yield
    except (Refusal, Skip, TypeError):
        # The last says that the adapter is wrong, and not the checkpoint.
        raise
    except Exception as error:
        # A failed import says that the environment is wrong. One that the engine words itself, to
        # ask for a format's optional package, names no module.
        if isinstance(error, ImportError) and error.name:
            raise
        # Nor is a fault of the GPU or its driver a refusal. Older PyTorch has no class for it.
        if type(error).__name__ == "AcceleratorError":
            raise
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}:{frame.lineno}, in {frame.name}"
        raise Refusal(f"{type(error).__name__}: {error} ({place})") from error

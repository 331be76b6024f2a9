"""The ways in which a server launches a kernel on a GPU, besides the plain one."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import Any

#: About 20 ms. The inputs arrive so late that a kernel on another stream runs before them.
DELAY_CYCLES = 40_000_000


def _whole(tensor: Any) -> Any:
    """The bytes of all the storage that holds a tensor, guard bands included."""
    torch = importlib.import_module("torch")
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def on_side_stream(run: Callable[[], None], tensors: Sequence[Any]) -> None:
    """Runs an operation on a stream of its own, which is also what delivers its inputs."""
    cuda = importlib.import_module("torch").cuda
    storages = [_whole(tensor) for tensor in tensors]
    contents = [storage.clone() for storage in storages]
    for storage in storages:
        storage.zero_()
    cuda.synchronize()
    stream = cuda.Stream()
    with cuda.stream(stream):
        cuda._sleep(DELAY_CYCLES)
        for storage, content in zip(storages, contents, strict=True):
            storage.copy_(content)
        run()
    stream.synchronize()


def in_graph(run: Callable[[], None], tensors: Sequence[Any]) -> None:
    """Captures an operation with its inputs' rows reversed, and replays it on the real ones."""
    cuda = importlib.import_module("torch").cuda
    storages = [_whole(tensor) for tensor in tensors]
    contents = [storage.clone() for storage in storages]
    for tensor in tensors:
        if tensor.ndim > 1 and tensor.element_size() > 1:
            tensor.copy_(tensor.flip(0))
    run()
    cuda.synchronize()
    graph = cuda.CUDAGraph()
    with cuda.graph(graph):
        run()
    # The second replay shows a workspace that is cleared only from the host.
    for _ in range(2):
        for storage, content in zip(storages, contents, strict=True):
            storage.copy_(content)
        graph.replay()
    cuda.synchronize()


LAUNCHES = {"side-stream": on_side_stream, "graph": in_graph}

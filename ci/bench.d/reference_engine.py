"""A frugal int4 MoE layer in PyTorch, for real_sizes.py to check. With `--set form=one-call`
it is handed its weights; otherwise it reads them from the checkpoint."""

from collections.abc import Callable
from pathlib import Path

import quantcheck
import torch
from reference_layer import EXPERTS, GROUP, routed_experts
from safetensors import safe_open

implementation = quantcheck.Implementation({"moe.layouts": "compressed-tensors-int4"})
# Its operations are too small for threads.
torch.set_num_threads(1)


def project(x: torch.Tensor, packed: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """A few rows of weights at a time, the even inputs apart from the odd ones."""
    even, odd = x[:, 0::2].contiguous(), x[:, 1::2].contiguous()
    parts = []
    for pairs, steps in zip(packed.view(torch.uint8).split(128), scales.split(128), strict=True):
        shape, factors = (len(pairs), -1, GROUP // 2), steps.float()[..., None]
        low = (pairs & 15).view(shape).float().mul_(factors).flatten(1)
        high = (pairs >> 4).view(shape).float().mul_(factors).flatten(1)
        parts.append(even @ low.T + odd @ high.T)
    return torch.cat(parts, dim=1) - 8 * x.view(len(x), -1, GROUP).sum(2) @ scales.float().T


def forward(call: quantcheck.Call, tensor: Callable[[int, str], torch.Tensor]) -> torch.Tensor:
    def apply(x: torch.Tensor, expert: int, name: str) -> torch.Tensor:
        return project(x, *(tensor(expert, f"{name}.weight_{p}") for p in ("packed", "scale")))

    x = call["hidden_states"]
    return routed_experts(x, call["topk_ids"], call["topk_weights"], apply).to(x.dtype)


if quantcheck.option("form", "load") == "one-call":

    @implementation.operation("moe.experts")
    def experts(call: quantcheck.Call) -> torch.Tensor:
        return forward(call, lambda expert, name: call[name][expert])

else:

    @implementation.operation("moe.load")
    def load(call: quantcheck.Call) -> None:
        call.keep(safe_open(Path(call["checkpoint"]) / "model.safetensors", "pt"))

    @implementation.operation("moe.forward")
    def loaded(call: quantcheck.Call) -> torch.Tensor:
        file = call.state
        return forward(call, lambda expert, name: file.get_tensor(f"{EXPERTS}.{expert}.{name}"))

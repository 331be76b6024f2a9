"""A frugal int4 MoE layer in PyTorch, for reference_memory.py to check. With `--set form=one-call`
it is handed its weights; otherwise it reads them from the checkpoint."""

from collections.abc import Callable
from pathlib import Path

import quantcheck
import torch
from reference_layer import EXPERTS, GROUP, routed_experts
from safetensors import safe_open

implementation = quantcheck.Implementation({"moe.layouts": "compressed-tensors-int4"})


def project(x: torch.Tensor, packed: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """A few rows of weights at a time, the even inputs apart from the odd ones."""
    parts = []
    for pairs, steps in zip(packed.view(torch.uint8).split(64), scales.split(64), strict=True):
        factors = steps.float()[..., None]
        even, odd = (
            half.view(len(pairs), -1, GROUP // 2).float().sub_(8).mul_(factors).flatten(1)
            for half in (pairs & 15, pairs >> 4)
        )
        parts.append(x[:, 0::2] @ even.T + x[:, 1::2] @ odd.T)
    return torch.cat(parts, dim=1)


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

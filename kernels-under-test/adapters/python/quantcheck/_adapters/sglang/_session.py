"""SGLang's configuration for one checkpoint and one rank, and the modules built under it."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from quantcheck._adapters._blocks import BLOCK
from quantcheck._adapters._engine import Engine, needed_by
from quantcheck._adapters._experts import MOE_PATH
from quantcheck._adapters._linears import LINEAR_PATH
from quantcheck._adapters._models import RESOLVE
from quantcheck._adapters._sessions import Launch, LoneRank

GROUPS = ("tp", "attn_tp", "moe_tp", "moe_ep", "pp", "attn_cp", "moe_dp")


@dataclass
class Config:
    launch: Launch
    arguments: Any
    model: Any
    load: Any


class SglangSessions:
    def __init__(self, sglang: Engine, device: str) -> None:
        self.device = torch.device(device)
        self._server_args = sglang.find("srt.server_args:ServerArgs")
        self._publish_arguments = sglang.find("srt.runtime_context:publish", takes=["role"])
        self._parallel = sglang.find("srt.runtime_context:get_parallel")
        for name in GROUPS:
            sglang.find(f"srt.runtime_context:ParallelContext.{name}_group")
        self._groups = sglang.find("srt.distributed.parallel_state")
        self._model_config = sglang.find("srt.configs.model_config:ModelConfig.from_server_args")
        self._load_config = sglang.find("srt.configs.load_config:LoadConfig")
        with needed_by(*MOE_PATH, *LINEAR_PATH, RESOLVE, BLOCK):
            self._quant_config = sglang.find("srt.model_loader.loader:_get_quantization_config")
            self._default_dtype = sglang.find("srt.model_loader.utils:set_default_torch_dtype")
        self._configure_moe = sglang.find("srt.layers.moe:initialize_moe_config")
        self._published: Any = None

    def configure(self, launch: Launch) -> Config:
        """What `sglang serve` makes of the folder."""
        arguments = self._server_args(
            model_path=launch.checkpoint,
            tp_size=launch.tp * launch.ep,
            ep_size=launch.ep,
            quantization=launch.method or None,
            moe_runner_backend=launch.backend or "auto",
            device="cuda",
            skip_tokenizer_init=True,
        )
        self._publish(arguments)
        return Config(launch, arguments, self._model_config(arguments), self._load_config())

    @contextmanager
    def on_rank(self, config: Config, rank: int) -> Iterator[None]:
        self._publish(config.arguments)
        tp, ep = config.launch.tp, config.launch.ep
        everyone = (tp * ep, rank)
        sizes_and_ranks = {
            "tp": everyone,
            "attn_tp": everyone,
            "moe_tp": (tp, rank % tp),
            "moe_ep": (ep, rank // tp),
        }
        place: dict[str, Any] = {"attn_dp_rank": 0}
        for name in GROUPS:
            group = LoneRank(self.device, *sizes_and_ranks.get(name, (1, 0)))
            place |= {f"{name}_group": group, f"{name}_rank": group.rank_in_group}
            # Before 1.0, some layers ask the module and not the context.
            setattr(self._groups, f"_{name.upper()}", group)
        with self._parallel().override(**place), torch.no_grad():
            takes_arguments = inspect.signature(self._configure_moe).parameters
            self._configure_moe(*([config.arguments] if takes_arguments else []))
            yield

    def quant_config(self, config: Config) -> Any:
        return self._quant_config(config.model, config.load)

    @contextmanager
    def creating(self, config: Config, device: torch.device) -> Iterator[None]:
        """As SGLang's loader has it while a model is constructed."""
        with self._default_dtype(config.model.dtype), device:
            yield

    def _publish(self, arguments: Any) -> None:
        # SGLang holds one configuration for the whole process.
        if arguments is not self._published:
            self._published = None
            self._publish_arguments(arguments, role="scheduler")
            self._published = arguments

"""SGLang's own model for a checkpoint, and what it chose for each module."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from quantcheck import Call
from quantcheck.adapters._engine import Engine
from quantcheck.adapters._models import (
    BuiltModel,
    LoneRank,
    errors_as_refusals,
    fresh_fused_mappings,
)

TENSOR_GROUPS = ("tp", "attn_tp", "moe_tp")
LONE_GROUPS = ("pp", "attn_cp", "moe_ep", "moe_dp")


class Models:
    def __init__(self, sglang: Engine, device: str) -> None:
        self._device = torch.device(device)
        # Imports every model's class, so that fresh_fused_mappings sees them.
        sglang.find("srt.models.registry")
        self._server_args = sglang.find("srt.server_args:ServerArgs")
        self._publish = sglang.find("srt.runtime_context:publish", takes=["role"])
        self._parallel = sglang.find("srt.runtime_context:get_parallel")
        for name in (*TENSOR_GROUPS, *LONE_GROUPS):
            sglang.find(f"srt.runtime_context:ParallelContext.{name}_group")
        self._groups = sglang.find("srt.distributed.parallel_state")
        self._model_config = sglang.find("srt.configs.model_config:ModelConfig.from_server_args")
        self._load_config = sglang.find("srt.configs.load_config:LoadConfig")
        self._quant_config = sglang.find("srt.model_loader.loader:_get_quantization_config")
        self._initialize = sglang.find(
            "srt.model_loader.loader:_initialize_model", takes=["quant_config"]
        )
        self._default_dtype = sglang.find("srt.model_loader.utils:set_default_torch_dtype")
        self._configure_moe = sglang.find("srt.layers.moe:initialize_moe_config")
        # Before 1.0, _initialize_model decided by itself whether shared experts are fused.
        self._shared_experts = sglang.find_optional(
            "srt.model_loader.loader:resolve_model_shared_experts"
        )
        self._model_settings = sglang.find("srt.runtime_context:get_model")

    def resolve(self, call: Call) -> None:
        with errors_as_refusals(), fresh_fused_mappings(), self._on_rank(call, 0) as config:
            model = self._build(config, torch.device("meta"))
        BuiltModel(model, lambda name: name).answer(call)

    @contextmanager
    def _on_rank(self, call: Call, rank: int) -> Iterator[Any]:
        """Sets SGLang up as its scheduler does on one rank, and gives the model's config."""
        arguments = self._server_args(
            model_path=call["checkpoint"],
            tp_size=call["tp_size"],
            quantization=call["method"] or None,
            moe_runner_backend=call["backend"] or "auto",
            device="cuda",
            skip_tokenizer_init=True,
        )
        self._publish(arguments, role="scheduler")
        place: dict[str, Any] = {"attn_dp_rank": 0}
        for name in (*TENSOR_GROUPS, *LONE_GROUPS):
            shared = name in TENSOR_GROUPS
            group = (
                LoneRank(self._device, call["tp_size"], rank) if shared else LoneRank(self._device)
            )
            place |= {f"{name}_group": group, f"{name}_rank": group.rank_in_group}
            # Before 1.0, some layers ask the module and not the context.
            setattr(self._groups, f"_{name.upper()}", group)
        with self._parallel().override(**place), torch.no_grad():
            takes_arguments = inspect.signature(self._configure_moe).parameters
            self._configure_moe(*([arguments] if takes_arguments else []))
            yield self._model_config(arguments)

    def _build(self, config: Any, device: torch.device) -> Any:
        load_config = self._load_config()
        quant_config = self._quant_config(config, load_config)
        layout: Any = nullcontext()
        if self._shared_experts:
            shared_experts = self._shared_experts(config, load_config)
            layout = self._model_settings().override(shared_experts=shared_experts)
        with layout, self._default_dtype(config.dtype), device:
            return self._initialize(config, load_config, quant_config=quant_config)

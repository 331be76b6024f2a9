"""vLLM's configuration for one checkpoint and one rank, and the models built under it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from quantcheck import Refusal
from quantcheck._adapters._blocks import BLOCK
from quantcheck._adapters._engine import Engine, needed_by
from quantcheck._adapters._experts import MOE_PATH
from quantcheck._adapters._linears import LINEAR_PATH
from quantcheck._adapters._models import RESOLVE
from quantcheck._adapters._sessions import Launch, LoneRank

LONE_GROUPS = ("_PP", "_DP", "_PCP", "_DCP")
# Enough for any generated case. Some back ends size their buffers by it.
MOST_TOKENS = 8192


class VllmSessions:
    def __init__(self, vllm: Engine, device: str) -> None:
        self.device = torch.device(device)
        self._model_config = vllm.find(
            "config:ModelConfig", takes=["quantization", "skip_tokenizer_init", "enforce_eager"]
        )
        self._parallel_config = vllm.find(
            "config:ParallelConfig", takes=["enable_expert_parallel", "nnodes"]
        )
        self._kernel_config = vllm.find("config:KernelConfig", takes=["moe_backend"])
        self._scheduler_config = vllm.find("config:SchedulerConfig.default_factory")
        self._device_config = vllm.find("config:DeviceConfig")
        self._vllm_config = vllm.find("config:VllmConfig", takes=["kernel_config"])
        self._set_config = vllm.find("config:set_current_vllm_config")
        with needed_by(*MOE_PATH, *LINEAR_PATH, RESOLVE, BLOCK):
            self._default_dtype = vllm.find("utils.torch_utils:set_default_torch_dtype")
        self._groups = vllm.find("distributed.parallel_state")
        for group in ("_TP", "_EP", *LONE_GROUPS):
            if not hasattr(self._groups, group):
                raise vllm.moved(f"vllm.distributed.parallel_state:{group}")
        # vLLM inspects a model's class in a new process, which would import all of it again.
        vllm.replace("model_executor.models.registry:_run_in_subprocess", lambda inspect: inspect())

    def configure(self, launch: Launch) -> Any:
        """What `vllm serve` makes of the folder, with --quantization and --moe-backend."""
        if launch.tp > 1 and launch.ep > 1:
            raise Refusal("vLLM splits experts by tensor or by expert, never both")
        ranks = launch.tp * launch.ep
        model = self._model_config(
            model=launch.checkpoint,
            quantization=launch.method or None,
            skip_tokenizer_init=True,
            enforce_eager=True,
        )
        return self._vllm_config(
            model_config=model,
            device_config=self._device_config(self.device.type),
            scheduler_config=self._scheduler_config(
                max_num_batched_tokens=MOST_TOKENS, max_model_len=model.max_model_len
            ),
            kernel_config=self._kernel_config(moe_backend=launch.backend or "auto"),
            parallel_config=self._parallel_config(
                tensor_parallel_size=ranks,
                enable_expert_parallel=launch.ep > 1,
                # On one node, vLLM asks for as many GPUs as there are ranks.
                distributed_executor_backend="mp",
                nnodes=ranks,
            ),
        )

    @contextmanager
    def on_rank(self, config: Any, rank: int) -> Iterator[None]:
        ranks = config.parallel_config.tensor_parallel_size
        self._groups._TP = self._groups._EP = LoneRank(self.device, ranks, rank)
        for group in LONE_GROUPS:
            setattr(self._groups, group, LoneRank(self.device))
        with self._set_config(config), torch.no_grad():
            yield

    @contextmanager
    def creating(self, config: Any, device: torch.device) -> Iterator[None]:
        """As vLLM's loader has it while a model is constructed."""
        with self._default_dtype(config.model_config.dtype), device:
            yield

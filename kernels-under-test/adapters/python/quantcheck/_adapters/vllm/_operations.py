"""What the adapter declares and offers."""

import gc
import importlib.util
import os

import torch

from quantcheck import Implementation
from quantcheck._adapters._emulation import (
    architecture_to_emulate,
    declare_emulation,
    triton_compiles,
)
from quantcheck._adapters._sessions import chosen_backend
from quantcheck._adapters.vllm import _emulation, _quantizers, vllm
from quantcheck._adapters.vllm._block import VllmBlocks
from quantcheck._adapters.vllm._linear import VllmLinears
from quantcheck._adapters.vllm._loading import VllmModels
from quantcheck._adapters.vllm._moe import VllmExperts, backend_names
from quantcheck._adapters.vllm._session import VllmSessions

INTEGER_LAYOUTS = "compressed-tensors-int4 compressed-tensors-int8 gptq-v1 gptq-v2 awq"
EXCLUDE_SHAPES = [
    # Under compressed-tensors an empty list quantizes the router, whose four outputs are too few
    # for vLLM's kernels.
    *(f"{method}:none" for method in ("gptq", "awq", "quark", "fp8", "modelopt")),
    "exact-names shard-names expert-names renamed-prefixes patterns some-shards some-experts",
    "quark:fused-names fp8:fused-names modelopt:fused-names modelopt:globs",
    "awq:parent-modules awq:suffixes gptq-dynamic gptq-block-list",
]

os.environ.setdefault("VLLM_LOGGING_LEVEL", "CRITICAL")
os.environ["HF_HUB_OFFLINE"] = "1"

on_gpu = torch.cuda.is_available()
device = "cuda" if on_gpu else "cpu"
emulated = architecture_to_emulate("gfx942")

loading_layouts = [INTEGER_LAYOUTS, "fp8-tensor fp8-block modelopt-nvfp4"]
# vLLM emulates MXFP4 with AMD's library, which its CUDA build does not install.
if importlib.util.find_spec("quark"):
    loading_layouts.append("quark-mxfp4")

implementation = Implementation(
    {
        "version": vllm.version,
        # Triton's interpreter multiplies bfloat16 as if it were an integer.
        "dtypes": "float16 bfloat16" if triton_compiles() else "float16",
        "moe.layouts": [INTEGER_LAYOUTS, "float"],
        "moe.tp": [1, 2, 4],
        "moe.ep": [1, 2, 4],
        "moe.tp_with_ep": "no",
        "loading.layouts": loading_layouts,
        "loading.exclude_shapes": EXCLUDE_SHAPES,
        "loading.families": "llama qwen3 qwen2_moe qwen3_moe mixtral deepseek_v3 qwen3_vl "
        "qwen3_vl_moe",
        "loading.tp": [1, 2],
        # AWQ's GEMM splits K into blocks of 32, and stores each part in the activations' type.
        "loading.k_slice": 32,
        "loading.fallback_layouts": "gptq-v1 awq",
    },
    device=device,
)
if emulated:
    declare_emulation(implementation, emulated)
    _emulation.emulate(vllm, emulated)
if emulated or torch.version.hip is None:
    implementation.declare("loading.methods", "moe_wna16")
if on_gpu and not emulated and torch.version.hip is None:
    # Marlin's, where a row is one group, and Machete's.
    implementation.declare("moe.numerics", "rounded-before-scale")
    implementation.declare("loading.numerics", "rounded-before-scale float-zero-points")

sessions = VllmSessions(vllm, device)
backend = chosen_backend(lambda: backend_names(vllm))
experts = VllmExperts(vllm, sessions, backend)
models = VllmModels(vllm, sessions, experts)
experts.offer(implementation)
VllmBlocks(vllm, sessions, backend).offer(implementation)
VllmLinears(vllm, sessions, implementation, emulated=bool(emulated)).offer(implementation)
implementation.operation("loading.resolve")(models.resolve)
implementation.operation("loading.load")(models.load)
implementation.operation("loading.forward")(models.forward)
if not emulated:
    _quantizers.offer(implementation, vllm)

# The collector would otherwise walk all of vLLM's modules again for each model that is built.
gc.freeze()

"""What the adapter declares and offers."""

import os

import torch

from quantcheck import Implementation
from quantcheck._adapters._emulation import (
    architecture_to_emulate,
    declare_emulation,
    triton_compiles,
)
from quantcheck._adapters._kernels import uses_fnuz
from quantcheck._adapters._sessions import chosen_backend
from quantcheck._adapters.sglang import _emulation, sglang
from quantcheck._adapters.sglang._block import SglangBlocks
from quantcheck._adapters.sglang._linear import SglangLinears
from quantcheck._adapters.sglang._loading import SglangModels
from quantcheck._adapters.sglang._moe import SglangExperts
from quantcheck._adapters.sglang._session import SglangSessions

MOE_LAYOUTS = "compressed-tensors-int4 float"

os.environ["HF_HUB_OFFLINE"] = "1"

on_gpu = torch.cuda.is_available()
device = "cuda" if on_gpu else "cpu"
emulated = architecture_to_emulate("gfx950")
has_marlin = on_gpu and torch.version.hip is None

implementation = Implementation(
    {
        "version": sglang.version,
        "loading.layouts": "compressed-tensors-int4 quark-mxfp4 fp8-tensor fp8-block",
        "loading.exclude_shapes": [
            "none exact-names shard-names expert-names patterns some-shards",
            "quark:fused-names fp8:fused-names fp8:parent-modules fp8:suffixes",
        ],
        # SGLang's Qwen MoE models have experts in every layer, and its vision towers stay float.
        "loading.families": "llama qwen3 mixtral deepseek_v3",
        "moe.layouts": MOE_LAYOUTS,
        # Triton's interpreter multiplies bfloat16 as if it were an integer.
        "moe.dtypes": "float16 bfloat16" if triton_compiles() else "float16",
        "moe.tp": [1, 2, 4],
        "moe.ep": [1, 2, 4],
        "moe.ep_split": "even",
    },
    device=device,
)
if emulated:
    declare_emulation(implementation, emulated)
    _emulation.emulate(sglang, emulated)

sessions = SglangSessions(sglang, device)
backend = chosen_backend(
    lambda: [each.value for each in sglang.find("srt.layers.moe.utils:MoeRunnerBackend")]
)
experts = SglangExperts(sglang, sessions, backend)
models = SglangModels(sglang, sessions, experts)
experts.offer(implementation)
SglangBlocks(sglang, sessions, models, backend).offer(implementation)
implementation.operation("loading.resolve")(models.resolve)

if has_marlin and not emulated and backend in ("", "marlin"):
    implementation.declare("moe.features", "asymmetric act-order channel")
    implementation.declare("moe.size_multiple", 128)
    # Each block of a small launch gets one tile of K, 64 wide at least, and adds it atomically.
    implementation.declare("moe.k_slice", 64)
    implementation.declare("loading.k_slice", 64)
    # AWQ's method insists on choosing its own back end.
    if not backend:
        implementation.declare("moe.layouts", [MOE_LAYOUTS, "awq"])

# Marlin is SGLang's only kernel for linear modules in compressed-tensors' integers.
if has_marlin:
    # Marlin takes multiples of 128, and a generated model is only as wide as its groups need.
    implementation.declare("loading.group_sizes", 128)
    implementation.declare("loading.tp", [1, 2])
    implementation.operation("loading.load")(models.load)
    implementation.operation("loading.forward")(models.forward)
else:
    implementation.declare("moe.block_shared", "float")

# Activations are quantized by compiled kernels.
if on_gpu and not emulated:
    SglangLinears(sglang, sessions, implementation).offer(implementation)
    implementation.declare("fp8.layouts", "fp8-tensor fp8-block compressed-tensors-fp8 quark-fp8")
    implementation.declare("fp8.features", "static-scales")
    implementation.declare("fp8.tp", [1, 2])
    if uses_fnuz():
        implementation.declare("fp8.fp8_types", torch.float8_e4m3fnuz)
        implementation.declare("fp8.fnuz_max", 224)

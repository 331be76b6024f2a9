"""What the adapter declares and offers."""

import os

import torch

from quantcheck import Implementation
from quantcheck.adapters._models import pretend_card
from quantcheck.adapters.sglang import sglang
from quantcheck.adapters.sglang._loading import Models

os.environ["HF_HUB_OFFLINE"] = "1"

device = "cuda" if torch.cuda.is_available() else "cpu"
if device == "cpu":
    pretend_card("gfx950")
    # With no card SGLang takes its rotary kernel from vLLM. Attention never runs here.
    sglang.find("srt.layers.rotary_embedding.base")._is_cpu = True
    # SGLang's own function gives no capability here, which Quark cannot take before 1.0.
    quark = sglang.find("srt.layers.quantization.quark.quark")
    quark.get_device_capability = torch.cuda.get_device_capability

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
    },
    device=device,
)
implementation.operation("loading.resolve")(Models(sglang, device).resolve)

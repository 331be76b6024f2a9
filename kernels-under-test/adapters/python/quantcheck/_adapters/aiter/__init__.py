"""AITER's fused FP8 ops, quantized GEMMs and fused MoE. See docs/engines/aiter.md."""

import importlib

from quantcheck._adapters._engine import Engine

# First, so that the wrong environment is reported as that, and not as a missing PyTorch.
aiter = Engine("aiter", "amd-aiter")
importlib.import_module(f"{__name__}._operations")

"""vLLM's loading, linear layers and fused experts. See docs/engines/vllm.md."""

import importlib

from quantcheck._adapters._engine import Engine

# First, so that the wrong environment is reported as that, and not as a missing PyTorch.
vllm = Engine("vllm")
importlib.import_module(f"{__name__}._operations")

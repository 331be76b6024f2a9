"""SGLang's loading, linear layers and fused experts. See docs/engines/sglang.md."""

import importlib

from quantcheck._adapters._engine import Engine

# First, so that the wrong environment is reported as that, and not as a missing PyTorch.
sglang = Engine("sglang")
importlib.import_module(f"{__name__}._operations")

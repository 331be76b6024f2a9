"""A correct moe.activation in Python, which first does what a test tells it to."""

import sys
import textwrap
from pathlib import Path

import pytest

pytest.importorskip("numpy")

TEMPLATE = """
import os, subprocess, tempfile, time
from pathlib import Path

import numpy as np
import quantcheck

implementation = quantcheck.Implementation({declarations!r}, tensors="numpy")
{at_start}

@implementation.operation("moe.activation")
def activation(call):
    tokens = call["input"].shape[0]
    gate, up = np.split(call["input"].astype(np.float64), 2, axis=1)
    result = (gate / (1 + np.exp(-gate)) * up).astype(np.float32)
{in_each_call}
    return result
"""
ENVIRONMENT = {"QUANTCHECK_PYTHON": sys.executable, "OPENBLAS_NUM_THREADS": "1"}


def scripted(in_each_call, at_start="", **declarations):
    """The arguments that run it. A call's code sees `tokens` and may change `result`."""
    source = TEMPLATE.format(
        at_start=textwrap.dedent(at_start),
        declarations={"dtypes": ["float32"], **declarations},
        in_each_call=textwrap.indent(textwrap.dedent(in_each_call), "    "),
    )
    Path("scripted.py").write_text(source)
    return ["run", "--impl", "scripted.py", "--suite", "moe.activation", "--seed", 1]

"""Have quantcheck judge a PyTorch, Triton or NumPy function. See docs/python.md."""

from quantcheck._command import check
from quantcheck._implementation import (
    Call,
    DeviceLost,
    Implementation,
    Refusal,
    Unavailable,
    mutant,
    option,
)

__all__ = [
    "Call",
    "DeviceLost",
    "Implementation",
    "Refusal",
    "Unavailable",
    "check",
    "mutant",
    "option",
]

"""Have quantcheck judge a PyTorch, Triton or NumPy function. See docs/python.md."""

from quantcheck._command import check
from quantcheck._implementation import Call, Implementation, Refusal, Unavailable, mutant, option

__all__ = ["Call", "Implementation", "Refusal", "Unavailable", "check", "mutant", "option"]

"""What exported tests share. kernel.py is their side, and the rest runs the code under test.

These are the names that an implementation's file uses.
"""

from kernel_harness._implementation import (
    Call,
    DeviceLost,
    Implementation,
    Refusal,
    Unavailable,
    mutant,
    option,
)

__all__ = ["Call", "DeviceLost", "Implementation", "Refusal", "Unavailable", "mutant", "option"]

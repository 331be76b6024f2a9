"""What every adapter of the `linear` operations needs: its kernels' names, and its schemes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import torch

from quantcheck import Call, Implementation, Refusal, option
from quantcheck._implementation import Skip, no_such

# Ada and Hopper, whose matrix instructions sum FP8 products with 13 fraction bits.
NARROW_FP8_SUMS = ((8, 9), (9, 0))


class Kernels:
    """The kernels that a call may go to, and the one that `--set kernel=NAME` pins."""

    def __init__(self, implementation: Implementation, names: Iterable[str]) -> None:
        known = sorted(set(names))
        self.pinned = option("kernel", "")
        if self.pinned and self.pinned not in known:
            raise no_such("kernel", self.pinned, known)
        implementation.declare("kernels", self.pinned or known)

    def report(self, call: Call, kernel: str, activations: str, numerics: str = "") -> None:
        """Gives the call's facts, or skips the case if another kernel is pinned."""
        if self.pinned not in ("", kernel):
            raise self.not_taken()
        call.fact("kernel", kernel)
        call.fact("activations", activations)
        call.fact("numerics", numerics)

    def not_taken(self) -> Skip:
        return Skip(f"{self.pinned} is pinned, and does not take this case")


def asked_activations(call: Call) -> str:
    return str(call.get("activations", "float"))


def declare_schemes(implementation: Implementation, formats: Mapping[str, str]) -> None:
    """`formats` gives, for each layout, the formats of activations that go with it."""
    implementation.declare("linear.layouts", list(formats))
    implementation.declare(
        "linear.activations",
        [f"{layout}:{name}" for layout, names in formats.items() for name in names.split()],
    )


def refuse_other_schemes(call: Call, formats: Mapping[str, str]) -> None:
    call.refuse_unless(layout=list(formats))
    if asked_activations(call) not in formats[call["layout"]].split():
        raise Refusal(f"{call['layout']} does not go with {asked_activations(call)} activations")


def fp8_numerics(*, fast: bool) -> str:
    """The numerics of FP8 products on this machine. `fast` kernels never move a sum to float32."""
    on_nvidia = torch.cuda.is_available() and torch.version.hip is None
    if not on_nvidia or torch.cuda.get_device_capability() not in NARROW_FP8_SUMS:
        return "default"
    return "hopper-fp8-fast" if fast else "hopper-fp8"


def fp8_name(dtype: torch.dtype) -> str:
    """How the names of layouts and of formats of activations spell this type."""
    return "fp8fnuz" if dtype == torch.float8_e4m3fnuz else "fp8"


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def uses_fnuz() -> bool:
    """Whether the GPU's FP8 type is float8_e4m3fnuz."""
    if not torch.cuda.is_available():
        return False
    return getattr(torch.cuda.get_device_properties(), "gcnArchName", "").startswith("gfx94")

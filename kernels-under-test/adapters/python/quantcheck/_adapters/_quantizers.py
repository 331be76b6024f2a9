"""`quantize.activations`, from an engine's function for each format."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from quantcheck import Call, Implementation

QUANTIZE = "quantize.activations"
#: Gives the codes, and after them any scales and zero points, in whichever shapes it likes.
Quantizer = Callable[[Call], Sequence[Any]]


def offer_quantizers(implementation: Implementation, formats: Mapping[str, Quantizer]) -> None:
    implementation.declare("quantize.formats", list(formats))

    @implementation.operation(QUANTIZE)
    def quantize(call: Call) -> dict[str, Any]:
        results = zip(
            ("codes", "scales", "zero_points"), formats[call["format"]](call), strict=False
        )
        return {name: result.reshape(call[name].shape) for name, result in results if name in call}

"""What the adapters of kernel libraries share. Each offers `linear.apply` alone."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from quantcheck import Call, Refusal

# Of PyTorch's int4 kernels.
INT4_GROUP_SIZES = [32, 64, 128, 256]


def require_multiples(call: Call, n: int, k: int) -> None:
    outputs, inputs = call["codes"].shape
    if outputs % n or inputs % k:
        raise Refusal(f"N must be a multiple of {n}, and K of {k}")


@contextmanager
def blas_refusals() -> Iterator[None]:
    """cuBLAS and hipBLASLt refuse a shape for which they have no kernel with this status."""
    try:
        yield
    except RuntimeError as error:
        if "STATUS_NOT_SUPPORTED" not in str(error):
            raise
        raise Refusal("the BLAS library has no kernel for this shape") from error


def signed_codes(call: Call) -> Any:
    """Integer codes less the middle one, as int8."""
    return (call["codes"].short() - 2 ** (call["bits"] - 1)).char()


def int4_scales_and_zeros(call: Call) -> Any:
    """[G, N, 2], for PyTorch's int4 kernels, in which a weight is (code - 8) * scale + zero."""
    scales = call["scales"].T
    pairs = scales.new_empty(*scales.shape, 2)
    pairs[..., 0] = scales
    pairs[..., 1] = (8 - call["zero_points"].T.float()) * scales
    return pairs


def autotune_by_lot() -> None:
    """Has Triton's autotuner draw a configuration for each shape, and time none.

    It may pick any of them, so each must be right. Timing would compile them all for every case,
    and a replay might get another.
    """
    # Not at the top: only some adapters need Triton.
    import triton

    autotuner = triton.runtime.Autotuner
    run = autotuner.run
    too_large: set[str] = set()

    def ticket(tuner: Any, config: Any, options: dict[str, Any]) -> str:
        # Not the configuration's text, which changes with Triton's version.
        given = tuner.nargs | options
        return repr((sorted(config.kwargs.items()), [given.get(key) for key in tuner.keys]))

    def lot(tuner: Any, *arguments: Any, config: Any, **options: Any) -> list[float]:
        drawn = ticket(tuner, config, options)
        return [math.inf if drawn in too_large else zlib.crc32(drawn.encode())]

    def run_what_fits(tuner: Any, *arguments: Any, **options: Any) -> Any:
        """As when it times them, it passes over those for which the GPU has no room."""
        while True:
            try:
                return run(tuner, *arguments, **options)
            except triton.runtime.OutOfResources:
                if (drawn := ticket(tuner, tuner.best_config, options)) in too_large:
                    raise
                too_large.add(drawn)
                tuner.cache.clear()

    autotuner._bench, autotuner.run = lot, run_what_fits

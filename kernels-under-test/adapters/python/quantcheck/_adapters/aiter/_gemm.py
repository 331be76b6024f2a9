"""The FP8 GEMMs with a scale for each block of 128."""

from __future__ import annotations

from typing import Any

from quantcheck import Call, Implementation
from quantcheck._adapters._engine import Engine, needed_by
from quantcheck._adapters.aiter._machine import Machine

MODULE = "ops.triton.gemm.basic.gemm_a8w8_blockscale"
SHUFFLED_ROWS = 16


def offer(implementation: Implementation, aiter: Engine, machine: Machine) -> None:
    with needed_by("fp8.gemm"):
        _offer_plain(implementation, aiter)
    with needed_by("fp8.gemm_shuffled"):
        if machine.native:
            _offer_native_shuffled(implementation, aiter)
        else:
            _offer_triton_shuffled(implementation, aiter)


def _offer_plain(implementation: Implementation, aiter: Engine) -> None:
    kernel = aiter.find(f"{MODULE}:gemm_a8w8_blockscale", takes=("dtype", "y"))
    forms = ["row-major", "column-major"]
    implementation.declare("fp8.gemm.scale_forms", forms)
    implementation.declare("fp8.gemm.features", "short-groups")

    @implementation.operation("fp8.gemm")
    def gemm(call: Call) -> Any:
        call.refuse_unless(scale_form=forms)
        return kernel(call["input"], call["weight"], **_scales_and_type(call), y=call["output"])


def _offer_triton_shuffled(implementation: Implementation, aiter: Engine) -> None:
    kernel = aiter.find(
        f"{MODULE}:gemm_a8w8_blockscale_preshuffle", takes=("dtype", "y", "is_x_scale_tranposed")
    )
    implementation.declare(
        "fp8.gemm_shuffled.scale_forms", "row-major column-major transposed-bytes"
    )
    implementation.declare("fp8.gemm_shuffled.features", "short-groups")

    @implementation.operation("fp8.gemm_shuffled")
    def gemm_shuffled(call: Call) -> Any:
        weight = call["weight"]
        return kernel(
            call["input"],
            weight.view(len(weight) // SHUFFLED_ROWS, -1),
            **_scales_and_type(call),
            y=call["output"],
            is_x_scale_tranposed=call["scale_form"] == "transposed-bytes",
        )


def _offer_native_shuffled(implementation: Implementation, aiter: Engine) -> None:
    kernel = aiter.find(":gemm_a8w8_blockscale_bpreshuffle")
    forms = ["column-major", "transposed-bytes"]
    implementation.declare("fp8.gemm_shuffled.scale_forms", forms)

    @implementation.operation("fp8.gemm_shuffled")
    def gemm_shuffled(call: Call) -> Any:
        call.refuse_unless(scale_form=forms)
        return kernel(call["input"], call["weight"], **_scales_and_type(call))


def _scales_and_type(call: Call) -> dict[str, Any]:
    return {
        "x_scale": call["input_scales"],
        "w_scale": call["weight_scales"],
        "dtype": call["output"].dtype,
    }

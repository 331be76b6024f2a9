"""GemLite's Triton kernels. See docs/engines/libraries.md."""

from types import SimpleNamespace
from typing import Any

import torch
import triton

from quantcheck import Call, Implementation, Refusal, Unavailable
from quantcheck._adapters._emulation import make_interpreter_like_a_gpu
from quantcheck._adapters._engine import Engine
from quantcheck._adapters._kernels import (
    Kernels,
    asked_activations,
    best_device,
    declare_schemes,
    fp8_numerics,
    refuse_other_schemes,
)
from quantcheck._adapters._libraries import autotune_by_lot, require_multiples

library = Engine("gemlite")
interpreted = best_device() == "cpu"
if interpreted:
    if not triton.knobs.runtime.interpret:
        raise Unavailable("PyTorch sees no GPU; TRITON_INTERPRET=1 runs GemLite on the CPU")
    make_interpreter_like_a_gpu()
    # GemLite asks about the GPU as it loads. These are Hopper's answers, but for the name.
    gpu = SimpleNamespace(name="", major=9, minor=0, multi_processor_count=132)
    torch.cuda.get_device_properties = lambda device=None: gpu
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_target=lambda: SimpleNamespace(backend="cuda", arch=90),
            utils=SimpleNamespace(get_device_properties=lambda gpu: {"max_shared_mem": 227 << 10}),
        )
    )
autotune_by_lot()
linear = library.find(":GemLiteLinear", takes=["W_nbits", "group_size", "scaled_activations"])
types = library.find("dtypes:TORCH_TO_DTYPE")
choose_kernel = library.find("core:get_matmul_type")

SCHEMES = {"unpacked": "float", "unpacked-fp8": "fp8-token"}
BITS = [2, 4, 8]
# Longer than any tile's overrun, in rows of scales.
FENCE_ROWS = 64

implementation = Implementation(
    {
        "version": library.version,
        # The interpreter multiplies bfloat16 as if it were an integer.
        "dtypes": "float16" if interpreted else "float16 bfloat16",
        "numerics": [fp8_numerics(fast=True), "float-zero-points"],
        # Each block of its GEMVs adds a slice this narrow to the output, atomically.
        "k_slice": 16,
        "linear.bits": BITS,
        "linear.features": "bias asymmetric channel",
    },
    device=best_device(),
)
declare_schemes(implementation, SCHEMES)
kernels = Kernels(implementation, ["GEMV_REVSPLITK", "GEMV_SPLITK", "GEMM_SPLITK", "GEMM"])


def fence(parameter: Any) -> None:
    """Puts NaN after GemLite's own copy of the scales, so that a read past them always shows."""
    if parameter.is_floating_point():
        rows, width = parameter.shape
        longer = parameter.new_full((rows + FENCE_ROWS, width), float("nan"))
        parameter.data = longer[:rows].copy_(parameter)


@implementation.operation("linear.apply")
def apply(call: Call) -> Any:
    refuse_other_schemes(call, SCHEMES)
    call.refuse_unless(bits=BITS, block_rows=1)
    require_multiples(call, n=1, k=32)
    x, codes, activations = call["input"], call["codes"], asked_activations(call)
    if interpreted and x.dtype == torch.bfloat16:
        raise Refusal("Triton's interpreter cannot multiply bfloat16")
    kernel = kernels.pinned or choose_kernel(len(x), call["bits"])
    kernels.report(call, kernel, activations)
    outputs, inputs = codes.shape
    quantized = activations != "float"
    try:
        layer = linear(
            call["bits"],
            call["group_size"] or inputs,
            inputs,
            outputs,
            input_dtype=types[codes.dtype if quantized else x.dtype],
            output_dtype=types[x.dtype],
            scaled_activations=quantized,
        )
    except NotImplementedError as error:
        # This is how GemLite refuses a layer.
        raise Refusal(str(error)) from error
    zeros = None if quantized else call["zero_points"].to(x.dtype)
    layer.pack(codes, call["scales"], zeros, call.get("bias"))
    fence(layer.scales)
    fence(layer.zeros)
    return layer.forward_manual(x, kernel)

"""A Triton kernel for SiLU(gate) * up. docs/emulate.md runs it as AMD machine code."""

import quantcheck
import torch
import triton
import triton.language as tl

BLOCK = 256

implementation = quantcheck.Implementation({"dtypes": ["float16", "bfloat16"]}, device="cuda")


@triton.jit  # type: ignore[untyped-decorator]
def silu_and_mul(both: tl.tensor, output: tl.tensor, width: int, block: tl.constexpr) -> None:
    row = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * block + tl.arange(0, block)
    inside = columns < width
    gate = tl.load(both + 2 * row * width + columns, inside).to(tl.float32)
    up = tl.load(both + (2 * row + 1) * width + columns, inside).to(tl.float32)
    tl.store(output + row * width + columns, gate * tl.sigmoid(gate) * up, inside)


@implementation.operation("moe.activation")
def activation(call: quantcheck.Call) -> torch.Tensor:
    rows, width = call["output"].shape
    output = torch.empty(rows, width, dtype=call["input"].dtype, device="cuda")
    silu_and_mul[rows, triton.cdiv(width, BLOCK)](call["input"], output, width, BLOCK)
    return output

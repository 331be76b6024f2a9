"""bitsandbytes' NF4 and int8 products. See docs/engines/libraries.md."""

from typing import Any

from quantcheck import Call, Implementation
from quantcheck._adapters._engine import Engine
from quantcheck._adapters._kernels import (
    Kernels,
    best_device,
    declare_schemes,
    refuse_other_schemes,
)
from quantcheck._adapters._libraries import signed_codes

library = Engine("bitsandbytes")
matmul_4bit = library.find(":matmul_4bit", takes=["quant_state", "bias"])
matmul_8bit = library.find(":matmul", takes=["state", "bias"])
quant_state = library.find("functional:QuantState")
int8_state = library.find(":MatmulLtState")

SCHEMES = {"unpacked-nf4": "float", "unpacked": "int8-token"}

implementation = Implementation(
    {"version": library.version, "linear.bits": 8, "linear.features": "bias channel"},
    device=best_device(),
)
declare_schemes(implementation, SCHEMES)
kernels = Kernels(implementation, ["matmul_4bit", "matmul_8bit"])


@implementation.operation("linear.apply")
def apply(call: Call) -> Any:
    refuse_other_schemes(call, SCHEMES)
    x, codes, scales = call["input"], call["codes"], call["scales"].flatten().float()
    if call["layout"] == "unpacked":
        call.refuse_unless(bits=8, group_size=0, block_rows=1, symmetric=True)
        kernels.report(call, "matmul_8bit", "int8-token")
        state = int8_state()
        state.is_training = state.has_fp16_weights = False
        # It keeps each row's largest magnitude, and not its scale.
        state.CB, state.SCB = signed_codes(call), scales * 127
        return matmul_8bit(x, state.CB, state=state, bias=call.get("bias"))
    # For a few tokens, the GPU's kernel multiplies pairs of 16-bit floats.
    kernels.report(call, "matmul_4bit", "float", "rounded-products" if x.is_cuda else "")
    state = quant_state(scales, codes.shape, call["levels"], call["group_size"], "nf4", x.dtype)
    packed = (codes[:, ::2] << 4 | codes[:, 1::2]).reshape(-1, 1)
    return matmul_4bit(x, packed, state, bias=call.get("bias"))

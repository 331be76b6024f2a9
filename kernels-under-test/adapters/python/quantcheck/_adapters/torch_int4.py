"""`torch._weight_int4pack_mm`. See docs/engines/libraries.md."""

from typing import Any

import torch

from quantcheck import Call, Implementation, Refusal
from quantcheck._adapters._engine import Engine
from quantcheck._adapters._kernels import Kernels
from quantcheck._adapters._libraries import (
    INT4_GROUP_SIZES,
    int4_scales_and_zeros,
    require_multiples,
)

library = Engine("torch")
on_gpu = torch.cuda.is_available()
suffix = "" if on_gpu else "_for_cpu"
pack = library.find(f":_convert_weight_to_int4pack{suffix}")
multiply = library.find(f":_weight_int4pack_mm{suffix}")
dtypes = [torch.bfloat16] if on_gpu else [torch.float16, torch.bfloat16, torch.float32]

implementation = Implementation(
    {
        "version": library.version,
        "dtypes": dtypes,
        "numerics": "float-zero-points",
        "linear.features": "asymmetric",
        "linear.group_sizes": INT4_GROUP_SIZES,
        "linear.n_multiple": 16,
    },
    device="cuda" if on_gpu else "cpu",
)
kernels = Kernels(implementation, [f"int4pack_mm{suffix}"])


@implementation.operation("linear.apply")
def apply(call: Call) -> Any:
    call.refuse_unless(bits=4, group_size=INT4_GROUP_SIZES)
    require_multiples(call, n=16, k=call["group_size"])
    x, codes = call["input"], call["codes"]
    if x.dtype not in dtypes:
        raise Refusal("the GPU's kernel takes only bfloat16")
    kernels.report(call, f"int4pack_mm{suffix}", "float")
    # There is a kernel for each number of tiles, 16 inputs wide, that are packed together.
    tiles = next(count for count in (8, 4, 2) if x.shape[1] % (16 * count) == 0)
    weight = pack(codes[:, ::2] << 4 | codes[:, 1::2] if on_gpu else codes.int(), tiles)
    return multiply(x, weight, call["group_size"], int4_scales_and_zeros(call))

"""A W4A16 linear layer for ci/wheel to check, in an environment that has only NumPy."""

from typing import Any

import numpy as np
import quantcheck

implementation = quantcheck.Implementation({"dtypes": ["float16"]}, tensors="numpy")


@implementation.operation("linear.apply")
def apply(call: quantcheck.Call) -> Any:
    call.refuse_unless(bits=4, symmetric=True, group_size=[32, 64, 128])
    scales = call["scales"].astype(np.float32).repeat(call["group_size"], axis=1)
    weight = (call["codes"].astype(np.float32) - 8) * scales
    return (call["input"] @ weight.T).astype(np.float16)

"""Three families of AITER's assembly kernels, launched from their code objects under --emulate.

AITER's own launchers need ROCm. So the adapter picks a kernel from AITER's table of the family, and
lays out its arguments. It never splits K.
"""

from __future__ import annotations

import csv
import functools
import struct
from collections.abc import Sequence
from ctypes import c_void_p
from pathlib import Path
from typing import Any

import torch

from quantcheck import Call, Implementation, Refusal
from quantcheck._adapters._engine import Engine, needed_by
from quantcheck._adapters._kernels import Kernels, declare_schemes, refuse_other_schemes
from quantcheck._implementation import Skip
from quantcheck._interpreter import ARCHITECTURE, Interpreter

TABLES = {
    "moe.route": "topksoftmax/topksoftmax.csv",
    "linear.apply": "i8gemm/i8gemm_bf16_perTokenI8.csv",
    "fp8.gemm_shuffled": "fp8gemm_blockscale/fp8gemm_bf16_blockscale.csv",
}
SCHEMES = {"unpacked": "int8-token"}
SCALE_FORMS = ["column-major", "transposed-bytes"]
THREADS = 256
INT8_MAX = 127
#: Of N and K in both GEMMs, and of a block of FP8 weights.
TILE = 128
#: The weights are shuffled in squares of this many rows and bytes.
SQUARE = 16
#: A workgroup of the router takes this many tokens, and writes as many rows.
ROUTED_TOKENS = 4

Row = dict[str, str]


def offer(implementation: Implementation, aiter: Engine) -> None:
    tables = {}
    for operation, name in TABLES.items():
        with needed_by(operation):
            tables[operation] = _read_table(aiter, name)
    assembly = Assembly(implementation, tables)
    implementation.operation("moe.route")(assembly.route)
    implementation.operation("linear.apply")(assembly.int8_gemm)
    implementation.operation("fp8.gemm_shuffled")(assembly.fp8_gemm)

    implementation.declare("dtypes", "bfloat16")
    implementation.declare("moe.dtypes", "bfloat16 float32")
    declare_schemes(implementation, SCHEMES)
    implementation.declare("linear.bits", 8)
    implementation.declare("linear.features", "bias channel")
    implementation.declare("linear.size_multiple", TILE)
    # Both GEMMs store the upper half of each float32.
    for family in ("linear", "fp8"):
        implementation.declare(f"{family}.numerics", "truncating")
    implementation.declare("fp8.size_multiple", TILE)
    implementation.declare("fp8.gemm_shuffled.scale_forms", SCALE_FORMS)


def _read_table(aiter: Engine, name: str) -> list[Row]:
    """With each code object's full path."""
    # A checkout has them beside the package, and a wheel in a package of their own.
    for parent in ("", "aiter_meta"):
        table = aiter.folder.parent / parent / "hsa" / ARCHITECTURE / name
        if table.exists():
            rows = csv.DictReader(table.read_text().splitlines())
            return [row | {"path": str(table.parent / row["co_name"])} for row in rows]
    raise aiter.moved(f"hsa/{ARCHITECTURE}/{name}")


@functools.cache
def _function(path: str, name: str) -> c_void_p:
    return Interpreter.running.load(Path(path).read_bytes(), name)[1]


class Assembly:
    def __init__(self, implementation: Implementation, tables: dict[str, list[Row]]) -> None:
        self._tables = tables
        names = (Path(row["path"]).stem for table in tables.values() for row in table)
        self._kernels = Kernels(implementation, names)

    def route(self, call: Call) -> Any:
        logits = call["logits"]
        (tokens, experts), top_k = logits.shape, call["topk_ids"].shape[1]
        dtype = "fp32" if logits.dtype == torch.float32 else "bf16"
        wanted = {"subm": ROUTED_TOKENS, "num_experts": experts, "topk": top_k, "dtype": dtype}
        rows = [
            row
            for row in self._tables["moe.route"]
            if all(row[key] == str(value) for key, value in wanted.items())
        ]
        if not rows:
            raise Skip("AITER has no assembly router for these sizes")
        groups = -(-tokens // ROUTED_TOKENS)
        ids = torch.full((groups * ROUTED_TOKENS, top_k), -1, dtype=torch.int32)
        weights = torch.full(ids.shape, torch.nan)
        sizes = tokens, experts, top_k, call["renormalize"], weights.element_size() * top_k
        self._launch(call, rows[0], (groups, 1), ids, weights, logits, *sizes)
        return {"topk_ids": ids[:tokens], "topk_weights": weights[:tokens]}

    def int8_gemm(self, call: Call) -> None:
        refuse_other_schemes(call, SCHEMES)
        call.refuse_unless(bits=8, group_size=0, block_rows=1, symmetric=True)
        x, (n, k) = call["input"], call["codes"].shape
        _refuse_unless_whole_tiles(call, n, k)
        # Not AITER's quantizer, so that a failure is the GEMM's own.
        scales = x.float().abs().amax(dim=1, keepdim=True) / INT8_MAX
        codes = (x / scales).nan_to_num().round().to(torch.int8)
        squares = (call["codes"] ^ 128).view(n // SQUARE, SQUARE, k // SQUARE, SQUARE)
        weight = squares.transpose(1, 2).reshape(n, k)
        self._multiply(call, "linear.apply", codes, weight, scales, call["scales"].float())

    def fp8_gemm(self, call: Call) -> None:
        call.refuse_unless(scale_form=SCALE_FORMS)
        n, k = call["weight"].shape
        _refuse_unless_whole_tiles(call, n, k)
        operands = (call[name] for name in ("input", "weight", "input_scales", "weight_scales"))
        self._multiply(
            call, "fp8.gemm_shuffled", *operands, len(call["input"]), n // TILE, k // TILE
        )

    def _multiply(self, call: Call, operation: str, *operands: Any) -> None:
        """The operands are the codes and the weights, their scales, and any last arguments."""
        output, (m, n), k = call["output"], call["output"].shape, operands[0].shape[1]
        rows = [row for row in self._tables[operation] if n % int(row["tile_n"]) == 0]
        pinned = [row for row in rows if Path(row["path"]).stem == self._kernels.pinned]
        row = min(pinned or rows, key=lambda row: abs(int(row["tile_m"]) - m))
        bias = call["bias"].float() if "bias" in call else torch.zeros(n)
        sizes = m, n, k, k, k, n * output.element_size(), 1
        grid = n // int(row["tile_n"]), -(-m // int(row["tile_m"]))
        self._launch(call, row, grid, output, *operands[:4], bias, *sizes, *operands[4:])

    def _launch(self, call: Call, row: Row, grid: Sequence[int], *arguments: Any) -> None:
        """Each argument takes 16 bytes."""
        self._kernels.report(call, Path(row["path"]).stem, call.get("activations", "float"))
        tensors = [each for each in arguments if isinstance(each, torch.Tensor)]
        values = (each.data_ptr() if isinstance(each, torch.Tensor) else each for each in arguments)
        block = b"".join(struct.pack("Q8x", value) for value in values)
        interpreter = Interpreter.running
        with interpreter.sharing(tensors):
            function = _function(row["path"], row["knl_name"])
            interpreter.launch(function, (*grid, 1), THREADS, 0, block)


def _refuse_unless_whole_tiles(call: Call, n: int, k: int) -> None:
    if n % TILE or k % TILE or call["output"].dtype != torch.bfloat16:
        raise Refusal(f"the assembly GEMMs give bfloat16, with N and K in multiples of {TILE}")

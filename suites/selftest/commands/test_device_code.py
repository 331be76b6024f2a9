"""Matrix instructions, shuffles, atomics and hooks, one at a time.

They run on `host`, or on the back end that QUANTCHECK_BACKEND names.
"""

import csv
import ctypes
import os
import random
import struct

import pytest
from support import plugin, shared

BACKEND = os.environ.get("QUANTCHECK_BACKEND", "host")
LANE_BYTES = 96
START = {"A": 0, "B": 32, "C": 64, "D": 64}
# A bfloat16 is the upper half of a float32.
PACKING = {"i8": "b", "u8": "B", "i32": "i", "f16": "e", "f32": "f", "bf16": "f"}
BITS = {"i8": 8, "u8": 8, "i32": 32, "f16": 16, "f32": 32, "bf16": 16}

TABLES = [
    ("gfx942_v_mfma_i32_16x16x32_i8", "i32 i8 i8"),
    *(
        (f"{arch}_v_wmma_{instruction}", probe)
        for arch in ("gfx1100", "gfx1200")
        for instruction, probe in [
            ("i32_16x16x16_iu8", "i32 i8 i8"),
            ("i32_16x16x16_iu8", "i32 u8 i8"),
            ("i32_16x16x16_iu8", "i32 i8 u8"),
            ("f32_16x16x16_f16", "f32 f16 f16"),
            ("f32_16x16x16_bf16", "f32 bf16 bf16"),
            ("f16_16x16x16_f16", "f16 f16 f16"),
            ("bf16_16x16x16_bf16", "bf16 bf16 bf16"),
        ]
    ),
    ("gfx1100_v_wmma_f16_16x16x16_f16_opsel4", "f16 f16 f16 upper"),
    ("gfx1100_v_wmma_bf16_16x16x16_bf16_opsel4", "bf16 bf16 bf16 upper"),
]


class Block:
    """The registers of each thread."""

    def __init__(self, arch, threads=None):
        if BACKEND == "cuda" and arch == "gfx942":
            pytest.skip("an NVIDIA card has no waves of 64")
        self.arch = arch
        self.threads = threads or (64 if arch == "gfx942" else 32)
        self.memory = ctypes.create_string_buffer(self.threads * LANE_BYTES)

    def put(self, matrix, lane, offset, kind, value):
        data = struct.pack(PACKING[kind], value)[-BITS[kind] // 8 :]
        start = lane * LANE_BYTES + START[matrix] + offset
        self.memory[start : start + len(data)] = data

    def get(self, matrix, lane, offset, kind):
        start = lane * LANE_BYTES + START[matrix] + offset
        data = self.memory[start : start + BITS[kind] // 8]
        return struct.unpack(PACKING[kind], b"\0\0" + data if kind == "bf16" else data)[0]

    def results(self, lane, count):
        return [self.get("D", lane, 4 * index, "i32") for index in range(count)]

    def error_of(self, name):
        library = plugin("device_probes" if BACKEND == "host" else f"device_probes-{BACKEND}")
        probe = ctypes.CDLL(str(library)).probe
        probe.restype = ctypes.c_char_p
        error = (
            probe(self.arch.encode(), name.encode(), self.threads, self.memory) or b""
        ).decode()
        if "cannot pose" in error:
            pytest.skip(error)
        return error

    def run(self, name):
        assert self.error_of(name) == ""
        return self


def entries(table):
    """The rows of AMD's table, as (matrix, lane, element, byte offset, row, column)."""
    with shared(f"matrix-layouts/{table}.csv").open() as file:
        rows = [
            (matrix, int(lane), int(element), 4 * int(vgpr) + int(low) // 8, int(row), int(col))
            for matrix, lane, element, vgpr, low, _, row, col in list(csv.reader(file))[1:]
        ]
    if table.endswith("_opsel4"):
        rows += [row for row in entries(table.removesuffix("_opsel4")) if row[0] in "AB"]
    return rows


def test_every_table_is_checked():
    assert {file.stem for file in shared("matrix-layouts").glob("*.csv")} == dict(TABLES).keys()


@pytest.mark.parametrize(("table", "probe"), TABLES)
def test_the_layout_is_amds(table, probe):
    result, operand, _, *upper = probe.split()
    name = " ".join(["layout", str(BITS[result]), str(BITS[operand]), *upper])
    block = Block(table.split("_")[0]).run(name)
    for matrix, lane, element, offset, row, col in entries(table):
        line = block.get("C", lane, 28, "i32")
        k, result_row, slot = (block.get(part, lane, element, "i8") for part in "ABC")
        assert (row, col) == {"A": (line, k), "B": (k, line)}.get(matrix, (result_row, line))
        assert 8 * offset == (element * BITS[operand] if matrix in "AB" else slot * BITS[result])


@pytest.mark.parametrize(("table", "probe"), TABLES)
def test_operands_placed_by_amds_table_give_their_product(table, probe):
    kinds = dict(zip("CAB", probe.split(), strict=False))
    draw = random.Random(1).randint
    # Small enough that every float sum is exact, even in bfloat16.
    ranges = {"i8": (-128, 127), "u8": (0, 255), "i32": (-(10**6), 10**6)}
    a, b, c = (
        [[draw(*ranges.get(kinds[name], (-3, 3))) for _ in range(32)] for _ in range(32)]
        for name in "ABC"
    )
    block = Block(table.split("_")[0])
    for matrix, lane, _, offset, row, col in entries(table):
        if matrix != "D":
            block.put(
                matrix, lane, offset, kinds[matrix], {"A": a, "B": b, "C": c}[matrix][row][col]
            )
    block.run(probe)

    results = [entry for entry in entries(table) if entry[0] == "D"]
    assert len(results) == 256
    for _, lane, _, offset, row, col in results:
        product = sum(a[row][k] * b[k][col] for k in range(block.threads // 2))
        assert block.get("D", lane, offset, kinds["C"]) == product + c[row][col]


def first_result(probe, a, b, c):
    """Of a product in which only A[0][0], B[0][0] and C[0][0] are set."""
    block = Block("gfx1201")
    for matrix, kind, value in zip("CAB", probe.split(), (c, a, b), strict=False):
        block.put(matrix, 0, 0, kind, value)
    return block.run(probe).get("D", 0, 0, probe.split()[0])


@pytest.mark.parametrize(
    ("probe", "a", "b", "c", "expected"),
    [
        ("i32 i8 i8", 1, 1, 2**31 - 1, -(2**31)),
        ("i32 i8 i8 clamp", 1, 1, 2**31 - 1, 2**31 - 1),
        ("i32 i8 i8 clamp", -1, 1, -(2**31), -(2**31)),
        ("f32 f16 f16", 2**-24, -65504, 0, -65504 * 2**-24),
        ("f16 f16 f16", 1, 1, 2048, 2048),
        ("f16 f16 f16", 1, 1, 2050, 2052),
        ("f16 f16 f16", 2**-24, 3, 0, 3 * 2**-24),
        ("f16 f16 f16", 256, -256, 0, -float("inf")),
        ("bf16 bf16 bf16", 1, 1, 258, 260),
    ],
)
def test_overflow_and_rounding(probe, a, b, c, expected):
    assert first_result(probe, a, b, c) == expected


emulated = pytest.mark.skipif(BACKEND == "rocm", reason="an AMD card reports none of these")


@emulated
@pytest.mark.parametrize("matrix", "AB")
@pytest.mark.parametrize(("probe", "last_byte"), [("i32 i8 i8", 15), ("f32 f16 f16", 31)])
def test_gfx11_half_waves_must_agree(matrix, probe, last_byte):
    block = Block("gfx1100")
    block.put(matrix, 21, last_byte, "i8", 1)
    assert "halves of a wave" in block.error_of(probe)
    block.put(matrix, 5, last_byte, "i8", 1)
    block.run(probe)


@emulated
def test_a_gfx12_fragment_layout_on_gfx11_is_caught():
    block = Block("gfx1100")
    for lane in range(32):
        for element in range(8):
            block.put("A", lane, element, "i8", 8 * (lane // 16) + element)
    assert "halves of a wave" in block.error_of("i32 i8 i8")


@emulated
@pytest.mark.parametrize(
    ("arch", "probe"),
    [("gfx1030", "i32 i8 i8"), ("gfx942", "f32 f16 f16"), ("gfx942", "i32 u8 i8")],
)
def test_an_absent_instruction_is_an_error(arch, probe):
    assert "no such matrix instruction" in Block(arch).error_of(probe)


@emulated
def test_part_of_a_wave_is_an_error():
    assert "only part of a wave" in Block("gfx1201", 48).error_of("i32 i8 i8")


each_wave_size = pytest.mark.parametrize("arch", ["gfx1100", "gfx942"])


@each_wave_size
def test_shuffles_and_votes(arch):
    block = Block(arch).run("shuffles")
    for lane in range(block.threads):
        down = lane + 3 if lane % 16 < 13 else lane
        up = lane - 3 if lane % 16 >= 3 else lane
        assert block.results(lane, 7) == [lane // 8 * 8 + 3, lane ^ 5, down, up, 0x202, 1, 1]


@each_wave_size
def test_atomics(arch):
    assert Block(arch, 128).run("atomics").results(0, 6) == [127 * 64, 127, -127, 15, 7, 9]


@each_wave_size
def test_ordered_or_equal_stores_are_no_race(arch):
    assert Block(arch, 128).run("shared addresses").results(0, 3) == [1, 2, 0x201]


@each_wave_size
def test_hooks_reach_device_code(arch, monkeypatch):
    monkeypatch.setenv("QUANTCHECK_MUTANTS", "second,first-and-more")
    assert Block(arch).run("hooks").results(0, 3) == [0, 1, 1]

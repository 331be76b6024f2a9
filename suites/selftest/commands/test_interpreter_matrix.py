"""The interpreter's matrix instructions, against NumPy and AMD's tables of their lanes."""

import csv
import re

import numpy as np
import pytest
from interpreted import Registers, Snippets, lanes_of
from support import shared

# The first register of each operand.
FIRST = {"A": 0, "B": 8, "C": 16, "D": 16}
BITS = {"f32": 32, "xf32": 32, "i32": 32, "f16": 16, "bf16": 16, "iu4": 4, "fp4": 4, "fp6": 6}
# The codes of 0, 1, 2 and 3. gfx942's 8-bit floats have a bias that is larger by one.
SMALL_FLOATS = {
    "fp8": [0, 0x38, 0x40, 0x44],
    "bf8": [0, 0x3C, 0x40, 0x42],
    "fp6": [0, 0x08, 0x10, 0x14],
    "fp4": [0, 2, 4, 5],
    "fp8 gfx942": [0, 0x40, 0x48, 0x4C],
    "bf8 gfx942": [0, 0x40, 0x44, 0x46],
}


def code_of(value, kind, arch):
    bits = BITS.get(kind, 8)
    if kind in SMALL_FLOATS:
        codes = SMALL_FLOATS.get(f"{kind} {arch}", SMALL_FLOATS[kind])
        return codes[abs(value)] | (value < 0) << bits - 1
    if kind == "f16":
        return int(np.float16(value).view(np.uint16))
    if "f" in kind:
        return int(np.float32(value).view(np.uint32)) >> 32 - bits
    return value % 2**bits


class Instruction:
    """Its sizes and types. A place is (matrix, lane, first bit, block, row, column)."""

    def __init__(self, arch, name, inputs=None):
        pattern = r"v_\w+?_(b?[fi]\d+)_(\d+)x\d+x(\d+)_(?:(\d+)b_)?(\w+)"
        result, size, depth, blocks, types = re.fullmatch(pattern, name).groups()
        self.arch, self.name, self.lanes = arch, name, lanes_of(arch)
        self.size, self.depth, self.blocks = int(size), int(depth), int(blocks or 1)
        inputs = inputs or types.split("_")
        self.types = {"A": inputs[0], "B": inputs[-1], "C": result, "D": result}

    def input_places(self, matrix):
        bits, group_lanes = BITS.get(self.types[matrix], 8), self.size * self.blocks
        groups = 1 if self.arch == "gfx1100" else self.lanes // group_lanes
        count = self.depth // groups
        run = 16 if (count, bits) == (32, 8) else count
        for lane, value in np.ndindex(self.lanes, count):
            k = (value // run * groups + lane // group_lanes % groups) * run + value % run
            line, block = lane % self.size, lane // self.size % self.blocks
            yield matrix, lane, value * bits, block, *((line, k) if matrix == "A" else (k, line))

    def result_places(self):
        bits = 32 if self.arch == "gfx1100" else BITS[self.types["D"]]
        for lane, n in np.ndindex(self.lanes, self.size**2 * self.blocks // self.lanes):
            group, groups = lane // self.size, self.lanes // self.size
            row = {"gfx1100": 2 * n + group, "gfx1201": 8 * group + n}.get(
                self.arch, (n // 4 * groups + group) * 4 + n % 4
            )
            for matrix in "CD":
                yield matrix, lane, n * bits, *divmod(row, self.size), lane % self.size

    def places(self):
        return [*self.input_places("A"), *self.input_places("B"), *self.result_places()]

    def draw(self):
        random = np.random.default_rng(1)
        shapes = {"A": (self.size, self.depth), "B": (self.depth, self.size), "C": (self.size,) * 2}
        return {
            name: random.integers(-3, 4, (self.blocks, *shape)) for name, shape in shapes.items()
        }

    def check(self, values, modifiers="", places=None, registers=None):
        """Runs it on A, B and C, and compares the result with D."""
        places, registers = places or self.places(), registers or Registers()
        words = {matrix: [0] * self.lanes for matrix in "ABCD"}
        counts = dict.fromkeys("ABCD", 0)
        for matrix, lane, bit, *index in places:
            kind, value = self.types[matrix], values[matrix][tuple(index)].item()
            words[matrix][lane] |= code_of(value, kind, self.arch) << bit
            counts[matrix] = max(counts[matrix], (bit + BITS.get(kind, 8) + 31) // 32)

        def rows(matrix):
            return [
                [w >> 32 * i & 0xFFFFFFFF for w in words[matrix]] for i in range(counts[matrix])
            ]

        for matrix in "ABC":
            registers.v[FIRST[matrix] :][: counts[matrix], : self.lanes] = rows(matrix)
        operands = ", ".join(f"v[{FIRST[m]}:{FIRST[m] + counts[m] - 1}]" for m in "DABC")
        with Snippets(self.arch, [f"{self.name} {operands}{modifiers}"]) as snippets:
            snippets.run(0, registers)
        assert registers.v[FIRST["D"] :][: counts["D"], : self.lanes].tolist() == rows("D")


def product(values):
    return values | {"D": values["A"] @ values["B"] + values["C"]}


INSTRUCTIONS = {
    "gfx1100": "f32_16x16x16_f16 bf16_16x16x16_bf16 i32_16x16x16_iu8 i32_16x16x16_iu4",
    "gfx1201": "f32_16x16x16_bf16 f16_16x16x16_f16 f32_16x16x16_fp8_bf8 i32_16x16x32_iu4",
    "gfx942": "f32_16x16x16_f16 f32_32x32x8_bf16 f32_32x32x16_bf8_fp8 i32_16x16x32_i8 "
    "f32_16x16x4_f32 f32_32x32x4_xf32 f32_4x4x4_16b_f16 f32_16x16x1_4b_f32 i32_32x32x4_2b_i8",
    "gfx950": "f32_16x16x32_f16 i32_32x32x32_i8 f32_16x16x32_fp8_fp8",
}


@pytest.mark.parametrize(
    ("arch", "name"),
    [(arch, name) for arch, names in INSTRUCTIONS.items() for name in names.split()],
)
def test_it_multiplies(arch, name):
    instruction = Instruction(arch, f"v_{'mfma' if lanes_of(arch) == 64 else 'wmma'}_{name}")
    instruction.check(product(instruction.draw()), " neg_lo:[1,1,0]" if "iu" in name else "")


def test_the_lanes_are_those_of_amds_tables():
    tables = sorted(shared("matrix-layouts").glob("*.csv"))
    assert tables
    for table in tables:
        arch, name = table.stem.replace("gfx1200", "gfx1201").split("_", 1)
        upper = name.endswith("_opsel4")
        instruction = Instruction(arch, name.removesuffix("_opsel4"))
        with table.open() as file:
            places = [
                (matrix, int(lane), 32 * int(vgpr) + int(low), 0, int(row), int(column))
                for matrix, lane, _, vgpr, low, _, row, column in list(csv.reader(file))[1:]
            ]
        if upper:
            places += [*instruction.input_places("A"), *instruction.input_places("B")]
        modifiers = " op_sel:[0,0,1]" if upper else " neg_lo:[1,1,0]" if "iu" in name else ""
        instruction.check(product(instruction.draw()), modifiers, places)


def test_wmma_takes_each_integer_operand_as_signed_or_not_and_saturates():
    instruction = Instruction("gfx1100", "v_wmma_i32_16x16x16_iu8")
    values = instruction.draw()
    values["A"] %= 256
    values["C"][:] = 2**31 - 500
    values = product(values)
    values["D"] = np.minimum(values["D"], 2**31 - 1)
    instruction.check(values, " neg_lo:[0,1,0] clamp")


def test_mfma_broadcasts_a_block_of_a_and_some_lanes_of_b():
    instruction = Instruction("gfx942", "v_mfma_f32_4x4x4_16b_f16")
    values = instruction.draw()
    blocks = np.arange(16)
    values["D"] = values["A"][blocks // 4 * 4 + 1] @ values["B"][blocks % 8 + 8] + values["C"]
    instruction.check(values, " cbsz:2 abid:1 blgp:2")


@pytest.mark.parametrize(
    ("shape", "inputs"), [("16x16x128", ["fp8", "fp4"]), ("32x32x64", ["fp6", "bf8"])]
)
def test_each_block_of_32_has_its_scale(shape, inputs):
    instruction = Instruction("gfx950", f"v_mfma_scale_f32_{shape}_f8f6f4", inputs)
    values, registers = instruction.draw(), Registers()
    powers = np.random.default_rng(2).integers(
        -2, 3, (2, instruction.depth // 32, instruction.size)
    )
    # Too far apart for each to be applied alone in float32.
    registers.v[40] = (powers[0].ravel() + 252) << 8
    registers.v[41] = (powers[1].ravel() + 2) << 16
    a_scales, b_scales = np.repeat(2.0**powers, 32, axis=1)
    values["D"] = (values["A"] * a_scales.T) @ (values["B"] * b_scales) + values["C"]
    a, b = (["fp8", "bf8", "fp6", "bf6", "fp4"].index(kind) for kind in inputs)
    modifiers = f", v40, v41 op_sel:[1,0,0] op_sel_hi:[0,1,0] cbsz:{a} blgp:{b}"
    instruction.check(values, modifiers, registers=registers)

"""Each group of the interpreter's instructions, through LLVM's assembler."""

import numpy as np
import pytest
from instruction_examples import EXAMPLES
from interpreted import ARCHITECTURES, Registers, Snippets, lanes_of
from support import SOURCE

OLD = 0xAAAAAAAA


def half_bits(value):
    return np.asarray(value, np.float16).view(np.uint16).astype(np.int64)


NAMES = {
    **{name: getattr(np, name) for name in ("where", "clip", "choose", "minimum", "nan")},
    "lane": np.arange(64),
    "OLD": OLD,
    "h": lambda low, high=0: half_bits(low) | half_bits(high) << 16,
    "d": lambda value: np.float64(value).view(np.int64),
}


def bits_of(value):
    if isinstance(value, int):
        return np.uint64(value % 2**64)
    value = np.asarray(value)
    floating = value.dtype.kind == "f"
    return (value.astype(np.float32).view(np.uint32) if floating else value).astype(np.uint64)


def state_after(*assignments):
    """Registers and memory, with the assignments made in turn."""
    registers, memory = Registers(), np.zeros(1, np.uint32)
    registers.v[:] = registers.s[:18] = registers.s[21] = OLD
    for assignment in " ".join(assignments).split():
        name, _, expression = assignment.partition("=")
        bits = bits_of(eval(expression, dict(NAMES)))
        if name == "mem":
            memory = bits.astype(np.uint32)
            continue
        file = registers.v if name[0] == "v" and name != "vcc" else registers.s
        first = Registers.NAMES.get(name) or int(name[1:].split(":")[0])
        for word in range(2 if ":" in name or name in ("vcc", "exec") else 1):
            file[first + word] = (bits >> np.uint64(32 * word)).astype(np.uint32)
    return registers, memory


def examples_of(group):
    examples = {}
    for line in EXAMPLES[group].strip().splitlines():
        if line in ARCHITECTURES:
            rows = examples[line] = []
        else:
            rows.append(line.split("|"))
    return examples


def differences(arch, actual, expected):
    lanes = lanes_of(arch)
    (registers, memory), (wanted, wanted_memory) = actual, expected
    # A wave of 32 lanes has no use for the upper halves of VCC and EXEC.
    scalars = [i for i in range(22) if lanes == 64 or i not in (17, 19)]
    pairs = {f"v{i}": (registers.v[i, :lanes], wanted.v[i, :lanes]) for i in range(64)}
    pairs |= {f"s{i}": (registers.s[i : i + 1], wanted.s[i : i + 1]) for i in scalars}
    pairs["mem"] = memory, wanted_memory
    for name, (got, want) in pairs.items():
        for i in np.flatnonzero(got != want)[:1]:
            yield f"{name}[{i}] is {got[i]:#x}, not {want[i]:#x}"


@pytest.mark.parametrize("group", EXAMPLES)
def test_the_examples_hold(group):
    wrong = []
    for arch, examples in examples_of(group).items():
        with Snippets(arch, [text.replace(";", "\n") for text, _, _ in examples]) as snippets:
            for number, (text, before, after) in enumerate(examples):
                state = state_after(before)
                snippets.run(number, *state)
                found = differences(arch, state, state_after(before, after))
                wrong += [f"{arch}: {text.strip()}: {difference}" for difference in found]
    assert not wrong, "\n".join(wrong)


def test_every_group_has_examples():
    files = (SOURCE / "kernels-under-test/interpreter/instructions").glob("*.cpp")
    # test_interpreter_matrix.py has the last.
    assert {file.stem for file in files} == {*EXAMPLES, "matrix"}

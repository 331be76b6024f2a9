"""What `audit` finds in the values of a GGUF file."""

import struct
from pathlib import Path

import pytest
from gguf_files import generate, text, write
from support import quantcheck_json
from value_models import INF, NAN, assert_clean, assert_found, findings

TYPES = [
    row["id"].removeprefix("gguf-")
    for row in quantcheck_json("list", "layouts")
    if row["id"].startswith("gguf-")
]
DOWN, EXPERTS = "blk.1.ffn_down_exps.weight", 4
F32, Q8_0 = 0, 8


def extent_of(content, name):
    """The first byte of a tensor's data, and that of the next tensor's."""
    (count,) = struct.unpack_from("<Q", content, 8)
    at, offsets = content.index(text("token_embd.weight")), {}
    for _ in range(count):
        (length,) = struct.unpack_from("<Q", content, at)
        (rank,) = struct.unpack_from("<I", content, at + 8 + length)
        found, at = content[at + 8 : at + 8 + length].decode(), at + 24 + length + 8 * rank
        (offsets[found],) = struct.unpack_from("<Q", content, at - 8)
    start = at + -at % 32
    later = [start + offset for offset in offsets.values() if offset > offsets[name]]
    return start + offsets[name], min(later, default=len(content))


def overwrite(path, name, new, expert=0, offset=0):
    """With a number for `new`, that byte fills the expert."""
    content = bytearray(path.read_bytes())
    first, end = extent_of(content, name)
    each = (end - first) // EXPERTS
    new = bytes([new]) * each if isinstance(new, int) else new
    first += expert * each + offset
    content[first : first + len(new)] = new
    path.write_bytes(content)


def write_floats(tensors):
    """name -> (shape, values), in float32, as a model of one layer of no known architecture."""
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), 2)
    header += text("general.architecture") + struct.pack("<I", 8) + text("novel")
    header += text("novel.block_count") + struct.pack("<II", 4, 1)
    data = b""
    for name, (shape, values) in tensors.items():
        header += text(name)
        header += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape[::-1], F32, len(data))
        data += struct.pack(f"<{len(values)}f", *values)
        data += bytes(-len(data) % 32)
    path = Path("floats.gguf")
    path.write_bytes(header + bytes(-len(header) % 32) + data)
    return path


@pytest.mark.parametrize("kind", TYPES)
def test_each_type_is_clean_until_an_expert_is_zero_or_nan(kind):
    path = generate(kind)
    assert_clean(path)
    overwrite(path, DOWN, 0, expert=3)
    assert_found(path, "zero-weights", DOWN, "all zero in expert 3.")
    overwrite(path, DOWN, 0xFF, expert=3)
    assert_found(path, "non-finite", DOWN, "is NaN in expert 3 at", "first at [3, 0, 0]")


@pytest.mark.parametrize(
    ("kind", "block", "field"),
    [("q4_1", 20, 2), ("q5_1", 24, 2), ("q2_k", 84, 82), ("q4_k", 144, 2), ("q5_k", 176, 2)],
)
def test_one_infinite_minimum(kind, block, field):
    path = generate(kind)
    overwrite(path, DOWN, struct.pack("<e", -INF), expert=1, offset=block + field)
    assert_found(path, "non-finite", DOWN, "is infinite in expert 1 at 1 of")


def test_a_block_may_have_a_negative_scale_or_none():
    path = generate("q8_0")
    overwrite(path, DOWN, struct.pack("<e", -0.01) + bytes(32 + 34))
    assert_clean(path)


@pytest.mark.parametrize(
    ("name", "shape", "allowed", "faulty", "check"),
    [
        ("blk.0.ffn_norm.weight", [2], [0, 0], [1, -INF], "non-finite"),
        ("blk.0.exp_probs_b.bias", [2], [0, -INF], [0, NAN], "non-finite"),
        ("blk.0.ffn_up.input_max", [1], [INF], [NAN], "non-finite"),
        ("blk.0.ffn_up_exps.input_scale", [2], [1, 1], [1, 0], "scale"),
        ("blk.0.ffn_down_exps.scale", [2], [1, -1], [1, 0], "scale"),
        ("output.weight", [1, 2], [0, 1], [0, 0], "zero-weights"),
        ("output.weight", [1, 2], [0, 1], [1e30, 1], "huge-value"),
    ],
)
def test_float_tensors(name, shape, allowed, faulty, check):
    norm = {"blk.0.attn_norm.weight": ([1], [1])}
    assert_clean(write_floats({**norm, name: (shape, allowed)}))
    assert_found(write_floats({**norm, name: (shape, faulty)}), check, name)


def test_every_part_of_a_split_model_is_read():
    first = {"general.architecture": "novel", "novel.block_count": 2}
    parts = []
    for number, scale in enumerate([0.01, NAN]):
        keys = {**(first if number == 0 else {}), "split.count": 2, "split.no": number}
        made = write({f"blk.{number}.attn_output.weight": [4, 32]}, keys, Q8_0, scale)
        parts.append(made.rename(f"m-{number + 1:05}-of-00002.gguf"))
    assert_found(parts[0], "non-finite", "blk.1.attn_output", "4 of 4 values")
    assert findings(parts[1], 1) == findings(parts[0], 1)
    assert quantcheck_json("audit", parts[0], "--headers-only")["findings"] == []

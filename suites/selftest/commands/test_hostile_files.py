"""Damaged checkpoints are refused in bounded work and memory, and outputs are whole or absent."""

import json
import os
import struct
from pathlib import Path

import pytest
from audit_models import audit, small_moe, write_header
from support import capped, quantcheck

WEIGHTS, CONFIG, INDEX = "model.safetensors", "config.json", "model.safetensors.index.json"
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5000000000\n"


def assert_refused(result, file, cause):
    assert result.returncode == 2, result.stderr
    assert f"{file}: " in result.stderr
    assert cause in result.stderr
    assert len(result.stderr) < 2000


def text(content):
    return lambda path: path.write_text(content() if callable(content) else content)


def cut_to(size):
    return lambda path: os.truncate(path, size if size >= 0 else path.stat().st_size + size)


def entry(dtype="F32", shape=(2,), offsets=(0, 8)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def header(content):
    return lambda path: write_header(path, content() if callable(content) else content, 16)


def claim(length, size):
    def damage(path):
        path.write_bytes(struct.pack("<Q", length))
        os.truncate(path, size)

    return damage


def replace_with(make):
    def damage(path):
        path.unlink()
        make(path)

    return damage


def index_naming(file):
    return text(json.dumps({"weight_map": {"lm_head.weight": file, "a.bias": WEIGHTS}}))


def index_of(tensors, file_of):
    members = ",".join(f'"{n:07}":"{file_of(n)}"' for n in range(tensors))
    return '{"weight_map":{' + members + "}}"


DAMAGE = {
    "empty": (WEIGHTS, cut_to(0), "is empty"),
    "cut-in-the-length": (WEIGHTS, cut_to(5), "truncated"),
    "cut-in-the-header": (WEIGHTS, cut_to(100), "truncated"),
    "cut-in-the-data": (WEIGHTS, cut_to(-1), "truncated"),
    "lfs-weights": (WEIGHTS, text(LFS_POINTER), "Git LFS pointer"),
    "web-page": (WEIGHTS, text("<!DOCTYPE html><title>404</title>"), "not safetensors"),
    "pipe": (WEIGHTS, replace_with(os.mkfifo), "not a regular file"),
    "link-to-nothing": (WEIGHTS, replace_with(lambda p: p.symlink_to("gone")), "link to gone"),
    "length-overflows": (WEIGHTS, claim(2**64 - 1, 64), "header claims"),
    "huge-header": (WEIGHTS, claim(2**32, 2**33), "limit of 40000000"),
    "header-not-json": (WEIGHTS, header(b'{"a": \xff'), "not valid JSON"),
    "header-not-an-object": (WEIGHTS, header([1]), "must be an object"),
    "deep-header": (WEIGHTS, header(lambda: b"[" * 10**6), "levels of JSON nesting"),
    "long-name": (WEIGHTS, header({"a" * 1025: entry()}), "limit of 1024"),
    "unknown-type": (WEIGHTS, header({"a": entry(dtype="F33")}), "a.dtype is F33"),
    "no-shape": (WEIGHTS, header({"a": entry(shape=None)}), "a.shape is missing"),
    "rank": (WEIGHTS, header({"a": entry(shape=[2] + [1] * 8)}), "rank 9"),
    "negative-size": (WEIGHTS, header({"a": entry(shape=[-2, -1])}), "negative"),
    "overflow": (WEIGHTS, header({"a": entry(shape=[2**32, 2**32])}), "more than 2^48"),
    "hidden-overflow": (WEIGHTS, header({"a": entry(shape=[0, 2**62, 4])}), "more than 2^48"),
    "vast-and-empty": (WEIGHTS, header({"a": entry("U8", [0, 2**59], [0, 0])}), "more than 2^48"),
    "size-past-64-bits": (WEIGHTS, header({"a": entry(shape=[2**63])}), "too large"),
    "reversed-offsets": (WEIGHTS, header({"a": entry(offsets=[8, 0])}), "a.data_offsets"),
    "negative-offset": (WEIGHTS, header({"a": entry(offsets=[-8, 0])}), "a.data_offsets"),
    "short-offsets": (WEIGHTS, header({"a": entry(offsets=[0, 4])}), "the shape needs 8"),
    "far-offsets": (WEIGHTS, header({"a": entry(offsets=[2**63 - 9, 2**63 - 1])}), "truncated"),
    "overlap": (WEIGHTS, header({"a": entry(), "b": entry(offsets=[4, 12])}), "overlap"),
    "cut-config": (CONFIG, cut_to(-9), "not valid JSON"),
    "lfs-config": (CONFIG, text(LFS_POINTER), "Git LFS pointer"),
    "huge-config": (CONFIG, cut_to(2**33), "limit of 30000000"),
    "deep-config": (CONFIG, text('{"a":' * 65 + "1" + "}" * 65), "levels of JSON nesting"),
    "wide-config": (CONFIG, text(lambda: "[" + '"",' * 2_500_000 + "1]"), "JSON values"),
    "endless-string": (CONFIG, text(lambda: '{"a": "' + "x" * 10**7), "one JSON string"),
    "list-for-a-config": (CONFIG, text("[]"), "must be an object"),
    "lfs-index": (INDEX, text(LFS_POINTER), "Git LFS pointer"),
    "huge-index": (INDEX, claim(0, 2**33), "limit of 100000000"),
    "no-weight-map": (INDEX, text("{}"), "weight_map is missing"),
    "parent-folder": (INDEX, index_naming("../other.safetensors"), "outside"),
    "hidden-parent": (INDEX, index_naming("a/../../other.safetensors"), "outside"),
    "absolute-path": (INDEX, index_naming("/other.safetensors"), "outside"),
    "nul-in-a-path": (INDEX, index_naming("..\0"), "not a file name"),
    "many-tensors": (INDEX, text(lambda: index_of(1_000_001, lambda _: "a")), "limit of 1000000"),
    "many-shards": (INDEX, text(lambda: index_of(100_001, str)), "limit of 100000"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_file_is_refused(name):
    file, damage, cause = DAMAGE[name]
    folder = small_moe().save()
    damage(folder / file)
    assert_refused(capped("audit", folder), file, cause)
    reference = capped("reference", folder, "--layer", 1, "--input", "in", "--out", "out")
    assert_refused(reference, file, cause)


def gguf(tensors, keys, rest=b"", size=2 * 10**8):
    """The start of a file, and then zeros, which take no room on disk."""

    def damage(path):
        path.write_bytes(b"GGUF" + struct.pack("<IQQ", 3, tensors, keys) + rest)
        os.truncate(path, size)

    return damage


def gguf_tensor(*shape, offset=0):
    return gguf(1, 0, struct.pack(f"<QcI{len(shape)}QIQ", 1, b"a", len(shape), *shape, 0, offset))


GGUF_DAMAGE = {
    "lfs": (text(LFS_POINTER), "Git LFS pointer"),
    "cut": (gguf(0, 0, size=20), "cut short"),
    "many-tensors": (gguf(100_001, 0), "tensors, past the limit of 100000"),
    "many-keys": (gguf(0, 100_001), "keys, past the limit of 100000"),
    "long-text": (gguf(0, 1, struct.pack("<QcIQ", 1, b"a", 8, 10**8)), "limit of 100000000"),
    "long-list": (
        gguf(0, 1, struct.pack("<QcIIQ", 1, b"a", 9, 8, 2 * 10**7)),
        "limit of 100000000",
    ),
    "rank": (gguf_tensor(1, 1, 1, 1, 1), "has 5 dimensions"),
    "overflow": (gguf_tensor(2**32, 2**32), "more than 2^48 values"),
    "far-offset": (gguf_tensor(1, offset=2**64 - 32), "is at offset"),
}


@pytest.mark.parametrize("name", GGUF_DAMAGE)
def test_a_damaged_gguf_file_is_refused(name):
    damage, cause = GGUF_DAMAGE[name]
    damage(Path("model.gguf"))
    assert_refused(capped("audit", "model.gguf"), "model.gguf", cause)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        (["re:(.*.*)*(.*.*)*[XY]"], "regex steps"),
        # Each stays under the limit for one name.
        ([f"re:(.*.*.*[XY]|{n})" for n in range(300)], "its list"),
        ([f"re:(?:a{n}){{3000}}" for n in range(5000)], "its list"),
        (["re:" + "(" * 5000], "not a valid regex"),
        (["re:" + "a" * 20_000], "limit of 16384"),
        (list(map(str, range(250_001))), "limit of 250000"),
    ],
    ids=["backtracking", "many-slow", "many-large", "nested", "long", "many"],
)
def test_costly_patterns_are_refused(entries, cause):
    model = small_moe()
    model.settings["ignore"] = entries
    result = capped("audit", model.save())
    assert_refused(result, CONFIG, cause)
    assert "quantization_config.ignore" in result.stderr


def test_a_models_configs_share_their_limit():
    folder = small_moe().save()
    for name in ("quantize_config.json", "quant_config.json", "hf_quant_config.json"):
        (folder / name).write_text('{"a": [' + "0," * 625_000 + "0]}")
    assert_refused(capped("audit", folder), "quantize_config.json", "limit of 625000 JSON values")


def test_a_config_that_implies_a_boundless_model_is_refused():
    model = small_moe()
    model.config.update(num_hidden_layers=10**6, num_experts=10**6)
    folder = model.save()
    (folder / WEIGHTS).unlink()
    assert_refused(capped("audit", folder), CONFIG, "num_hidden_layers")


def test_an_engine_is_not_told_of_boundless_stacked_experts():
    model = small_moe("fp8")
    model.config["num_experts"] = 2**24
    model.remove("model.layers.1.mlp.experts")
    model.parameter("model.layers.1.mlp.experts.down_proj", 4, 1408, 1024)
    assert_refused(capped("audit", model.save(), "--impl", "builtin"), "model", "past the limit")


def test_a_missing_or_emptied_shard_is_named():
    folder = small_moe().save(shards=2)
    shard = folder / "model-00002-of-00002.safetensors"
    with shard.open("rb") as file:
        os.truncate(shard, 8 + struct.unpack("<Q", file.read(8))[0])
    assert_refused(capped("audit", folder), shard.name, "truncated")
    shard.unlink()
    assert_refused(capped("audit", folder), shard.name, "No such file")


def test_the_audit_needs_no_room_for_the_data():
    model = small_moe()
    model.parameter("model.embed_tokens.weight", 2**22, 1024)
    assert capped("audit", model.save(), "--headers-only").returncode == 0


def test_code_in_a_checkpoint_is_not_run():
    model = small_moe()
    model.config["auto_map"] = {"AutoConfig": "custom.Config"}
    folder = model.save()
    (folder / WEIGHTS).unlink()
    (folder / "custom.py").write_text("open('ran', 'w')")
    (folder / "pytorch_model.bin").write_bytes(b"cbuiltins\nopen\n(S'ran'\nS'w'\ntR.")
    assert "no safetensors files" in audit(folder, status=77)[0]["message"]
    assert not list(Path().rglob("ran"))


def test_names_cannot_drive_a_terminal():
    model = small_moe()
    model.linear("\x1b[2J\x9b\u202e\n0 errors.o_proj", 8, 8, "float")
    output = capped("audit", model.save(), "--headers-only").stdout
    assert "\\x1b[2J\\u009b\\u202e\n  0 errors.o_proj" in output
    assert not set(output) & set("\x1b\x9b\u202e")


@pytest.fixture
def write_reference(tmp_path_factory):
    model = tmp_path_factory.mktemp("model")
    quantcheck("generate", "--layout", "awq", "--out", model)
    hidden = json.loads((model / CONFIG).read_text())["hidden_size"]
    write_header(
        model / "in", {"hidden_states": entry("F32", [hidden], [0, 4 * hidden])}, 4 * hidden
    )
    arguments = ["reference", model, "--layer", 1, "--input", model / "in", "--out"]
    return lambda out, **limits: capped(*arguments, out, **limits)


def test_an_output_that_does_not_fit_leaves_the_old_file(write_reference):
    Path("out").write_text("old")
    assert_refused(write_reference("out", file_bytes=200), "out", "cannot be written")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"out": "old"}


def test_a_full_disk_is_reported(write_reference):
    Path("out").symlink_to("/dev/full")
    assert_refused(write_reference("out"), "out", "No space left on device")


@pytest.mark.parametrize("layout", ["awq", "gguf-q4_k"])
def test_a_model_that_does_not_fit_leaves_no_part_of_its_weights(layout):
    result = capped("generate", "--layout", layout, "--out", "out", file_bytes=100_000)
    assert result.returncode == 2
    assert "cannot be written" in result.stderr
    assert not list(Path("out").glob("model*"))

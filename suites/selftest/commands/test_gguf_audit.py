"""`audit` on GGUF files."""

import shutil
from pathlib import Path

import pytest
from audit_models import modules_of
from gguf_files import DOWN, EXPERTS, FUTURE, MODEL, Q8_1, UP, write
from support import quantcheck, quantcheck_json

KEYS = {**MODEL, "llama.block_count": 2}
ROLES = ["attn_q", "attn_k", "attn_v", "attn_output"]
WHOLE = {
    "token_embd.weight": [4, 32],
    **{f"blk.{layer}.{role}.weight": [4, 128] for layer in (0, 1) for role in ROLES},
    **{f"blk.{layer}.ffn_gate_inp.weight": [2, 128] for layer in (0, 1)},
    **{name.replace("0", layer): shape for layer in "01" for name, shape in EXPERTS.items()},
}


def without(*parts):
    return {name: shape for name, shape in WHOLE.items() if not any(p in name for p in parts)}


def findings(path, *options, status):
    report = quantcheck_json("audit", path, *options, status=status)
    return [(f["check"], name) for f in report["findings"] for name in modules_of(f)]


def test_a_file_that_is_cut_short_is_named_with_its_tensor():
    path = write(EXPERTS)
    path.write_bytes(path.read_bytes()[:-100])
    assert f"tensor {DOWN} runs past the end" in quantcheck("audit", path, status=2).stderr


def module(name):
    return name.removesuffix(".weight")


@pytest.mark.parametrize(
    ("options", "flags", "expected"),
    [
        ({"shapes": {**WHOLE, UP: [2, 96, 32]}}, [], ("misshapen-tensor", module(UP))),
        ({"shapes": {**WHOLE, DOWN: [3, 32, 64]}}, [], ("misshapen-tensor", module(DOWN))),
        ({"shapes": {**WHOLE, DOWN: [1, 32, 64]}}, [], ("misshapen-tensor", module(DOWN))),
        ({"kind": Q8_1}, [], ("misshapen-tensor", "token_embd")),
        ({"keys": {}}, [], ("metadata", "")),
        ({}, ["--tp", 4], ("split", module(DOWN))),
        ({}, ["--tp", 4, "--ep", 4], ("split", module(DOWN))),
    ],
)
def test_audit_finds(options, flags, expected):
    path = write(**{"shapes": WHOLE, "keys": KEYS, **options})
    assert findings(path, *flags, status=1)[0] == expected


@pytest.mark.parametrize("architecture", ["llama", "novel"])
@pytest.mark.parametrize(
    "name", ["blk.0", "blk.1", *(module(name) for name in WHOLE if name.startswith("blk.1"))]
)
def test_what_is_missing_is_named(architecture, name):
    keys = {key.replace("llama", architecture): value for key, value in KEYS.items()}
    keys["general.architecture"] = architecture
    assert findings(write(WHOLE, keys), status=0) == []
    if (architecture, name) == ("novel", "blk.1.attn_v"):
        # Some architectures take the keys for the values.
        assert findings(write(without(f"{name}."), keys), status=0) == []
    else:
        assert findings(write(without(f"{name}."), keys), status=1) == [("missing-tensor", name)]


def test_what_every_layer_lacks_is_named():
    found = findings(write(without("attn_output", "token_embd"), KEYS), status=1)
    assert [name for _, name in found] == ["blk.0.attn_output", "blk.1.attn_output", "token_embd"]


def test_a_draft_layer_may_be_left_out():
    keys = {**KEYS, "llama.block_count": 3, "llama.nextn_predict_layers": 1}
    assert findings(write(WHOLE, keys), "--tp", 4, "--ep", 2, status=0) == []


def write_parts(**first_keys):
    names = list(WHOLE)
    for number, held in enumerate([names[:-1], names[-1:]]):
        keys = {**(KEYS | first_keys if number == 0 else {}), "split.count": 2, "split.no": number}
        part = write({name: WHOLE[name] for name in held}, keys)
        yield part.rename(f"m-{number + 1:05}-of-00002.gguf")


def test_the_parts_of_a_split_model_are_read_together():
    first, last = write_parts()
    for beside in ["mmproj-f16.gguf", "._m.gguf", "config.json"]:
        Path(beside).write_text("{}")
    for path in [first, last, "."]:
        assert findings(path, status=0) == []
    assert findings(last.rename("renamed.gguf"), status=77) == [("not-checked", "")]
    assert last.name in quantcheck("audit", first, status=1).stdout
    assert "several GGUF models" in quantcheck("audit", ".", status=2).stderr
    Path("renamed.gguf").unlink()
    assert last.name in quantcheck("audit", ".", status=1).stdout


def test_parts_that_do_not_belong_together():
    first, last = write_parts(**{"split.tensors.count": len(WHOLE) + 1})
    assert findings(first, status=1) == [("metadata", "")]
    shutil.copy(first, last)
    assert findings(first, status=1) == [("missing-file", "")]


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (
            {
                "llama.embedding_length": 64,
                "llama.attention.key_length": 16,
                "llama.attention.value_length": 16,
            },
            "token_embd",
        ),
        ({"tokenizer.ggml.tokens": [0] * 5}, "token_embd"),
        ({"llama.attention.head_count_kv": 2}, "blk.1.attn_k"),
        ({"llama.attention.value_length": 32}, "blk.0.attn_output"),
        ({"llama.expert_feed_forward_length": 32}, module(DOWN)),
    ],
)
def test_sizes_that_differ_from_the_metadata_s(change, name):
    sizes = {"embedding_length": 32, "attention.head_count": 2, "attention.head_count_kv": 1}
    keys = KEYS | {f"llama.{key}": size for key, size in sizes.items()}
    rows = {"attn_q": 32, "attn_k": 16, "attn_v": 16, "attn_output": 32, "ffn_gate_inp": 2}
    shapes = WHOLE | {f"blk.{n}.{role}.weight": [rows[role], 32] for n in (0, 1) for role in rows}
    assert findings(write(shapes, keys), status=0) == []
    assert findings(write(shapes, keys | {"llama.attention.head_count_kv": [1, 1]}), status=0) == []
    assert ("misshapen-tensor", name) in findings(write(shapes, keys | change), status=1)


def test_norms_that_other_layers_have():
    found = findings(write({**WHOLE, "blk.0.attn_norm.weight": [32]}, KEYS), status=1)
    assert [name for _, name in found] == ["blk.1.attn_norm", "output_norm"]


def test_ranks_that_fit_are_named():
    text = quantcheck("audit", write(WHOLE, KEYS), "--tp", 4, status=1).stdout
    assert text.count("The model fits --tp 4 --ep 2.") == 1


def test_what_cannot_be_seen_is_no_pass():
    assert findings(write(WHOLE, MODEL), status=77) == [("not-checked", "")]
    assert ("not-checked", "token_embd") in findings(write(WHOLE, KEYS, FUTURE), status=77)

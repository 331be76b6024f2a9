"""`run --checkpoint` and `reference` on the shared checkpoints, which real libraries wrote."""

import json
import shutil

import pytest
from support import failures, quantcheck, quantcheck_json, replay_line, shared
from tensor_files import packed, read_raw, relative_l2, values_of, write_raw

SYMMETRIC = "ct-w4a16-g32-sym"
SHARDED = "ct-w4a16-g64-asym-excluded"
EXPERT = "model.layers.0.mlp.experts.2.up_proj"


def answers(name):
    return shared(f"checkpoints/{name}.answers.safetensors")


def copy_of(name, tmp_path):
    copy = shutil.copytree(
        shared(f"checkpoints/{name}"), tmp_path / name, copy_function=shutil.copyfile
    )
    copy.chmod(0o755)
    return copy


def reference(checkpoint, layer, inputs, status=0):
    options = ["--layer", layer, "--input", inputs, "--out", "out.safetensors"]
    return quantcheck("reference", checkpoint, *options, status=status)


def result(tmp_path):
    return values_of(read_raw(tmp_path / "out.safetensors")["moe_output"])


@pytest.mark.parametrize("name", [SYMMETRIC, SHARDED])
def test_every_case_is_judged_and_passes(name):
    (checked,) = quantcheck_json(
        "run", "--suite", "moe", "--checkpoint", shared(f"checkpoints/{name}")
    )["properties"]
    assert checked["passed"] >= 12
    assert not checked["notes"]


def test_a_bug_shows_on_a_real_checkpoint():
    options = ["--checkpoint", shared(f"checkpoints/{SYMMETRIC}")]
    report = quantcheck_json("run", *options, "--mutant", "rdna3-moe-zero-points-dropped", status=1)
    assert quantcheck_json(*replay_line(failures(report)[0]), status=1)["kind"] == "error"


@pytest.mark.parametrize(("name", "layer"), [(SYMMETRIC, 0), (SHARDED, 1)])
def test_reference_matches_the_library(tmp_path, name, layer):
    (tmp_path / "out.safetensors").write_text("replaced")
    reference(shared(f"checkpoints/{name}"), layer, answers(name))
    expected = values_of(read_raw(answers(name))["moe_output"])
    assert relative_l2(result(tmp_path), expected) < 1e-6


def test_a_given_routing_is_used_as_it_is(tmp_path):
    def output_for(ids, weights):
        tensors = {
            "hidden_states": packed("F64", [1, 128], [(i % 7 - 3) / 2 for i in range(128)]),
            "topk_ids": packed("U8", [1, len(ids)], ids),
            "topk_weights": packed("F16", [1, len(ids)], weights),
        }
        write_raw(tmp_path / "in.safetensors", tensors)
        reference(shared(f"checkpoints/{SYMMETRIC}"), 0, "in.safetensors")
        return result(tmp_path)

    first, second = output_for([3], [1]), output_for([0], [1])
    mixed = [2 * a - 0.5 * b for a, b in zip(first, second, strict=True)]
    assert relative_l2(output_for([3, 0], [2, -0.5]), mixed) < 1e-6
    assert relative_l2(first, second) > 0.5


def test_reference_needs_only_its_layer(tmp_path):
    checkpoint = copy_of(SHARDED, tmp_path)
    index = json.loads((checkpoint / "model.safetensors.index.json").read_text())
    for name in index["weight_map"]:
        if not name.startswith("model.layers.1.mlp."):
            index["weight_map"][name] = "never-downloaded.safetensors"
    (checkpoint / "model.safetensors.index.json").write_text(json.dumps(index))
    reference(checkpoint, 1, answers(SHARDED))


def edit_tensors(change):
    def edit(checkpoint):
        tensors = read_raw(checkpoint / "model.safetensors")
        change(tensors)
        write_raw(checkpoint / "model.safetensors", tensors)

    return edit


def edit_config(old, new):
    def edit(checkpoint):
        text = (checkpoint / "config.json").read_text()
        assert old in text
        (checkpoint / "config.json").write_text(text.replace(old, new))

    return edit


def cut(checkpoint):
    file = checkpoint / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-100])


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda c: (c / "config.json").unlink(), ["config.json", "cannot be read"]),
        (lambda c: (c / "model.safetensors").unlink(), ["model.safetensors", "cannot be read"]),
        (cut, ["model.safetensors", "truncated"]),
        (edit_config("{", "{,"), ["config.json", "not valid JSON"]),
        (edit_config('"compressed-tensors"', '"hqq"'), ["config.json", "hqq", "not supported"]),
        (edit_config('"silu"', '"mish"'), ["config.json", "hidden_act is mish"]),
        (edit_config('"silu"', '"relu2"'), ["config.json", "without a gate"]),
        (edit_config('"symmetric": true', '"symmetric": false'), ["weight_zero_point", "missing"]),
        (edit_tensors(lambda t: t.pop(f"{EXPERT}.weight_scale")), [EXPERT, "missing"]),
        (
            edit_tensors(lambda t: t.update({f"{EXPERT}.weight_scale": packed("F16", [1], [1])})),
            ["model.safetensors", EXPERT, "[192, 4]"],
        ),
    ],
)
def test_damage_is_named(tmp_path, damage, words):
    checkpoint = copy_of(SYMMETRIC, tmp_path)
    damage(checkpoint)
    for message in (
        quantcheck("run", "--checkpoint", checkpoint, status=2).stderr,
        reference(checkpoint, 0, answers(SYMMETRIC), status=2).stderr,
    ):
        assert all(word in message for word in words), message
    assert not (tmp_path / "out.safetensors").exists()


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        ({"x": packed("F32", [1], [0])}, "has no tensor hidden_states"),
        ({"hidden_states": packed("F32", [1, 2], [0, 0])}, "hidden size is 128"),
        ({"topk_ids": packed("I64", [1, 1], [0])}, "has no tensor topk_weights"),
        (
            {"topk_ids": packed("I64", [1, 1], [4]), "topk_weights": packed("F32", [1, 1], [1])},
            "holds 4, but the layer has 4 experts",
        ),
    ],
)
def test_unusable_inputs_are_named(tmp_path, tensors, words):
    if "topk_ids" in tensors:
        tensors = {"hidden_states": packed("F32", [1, 128], [1] * 128), **tensors}
    write_raw(tmp_path / "in.safetensors", tensors)
    message = reference(shared(f"checkpoints/{SYMMETRIC}"), 0, "in.safetensors", status=2).stderr
    assert "in.safetensors" in message
    assert words in message

"""A config gives the same result however it was saved."""

import json
import math
import shutil
from pathlib import Path

import pytest
from audit_models import audit, small_moe
from support import SOURCE, quantcheck, shared
from tensor_files import read_raw


def rewrite(encode):
    def save(folder, config):
        (folder / "config.json").write_bytes(
            encode(json.dumps(config, indent=2, ensure_ascii=False))
        )

    return save


plainly = rewrite(str.encode)


def under_text_config(folder, config):
    plainly(folder, {"model_type": "wrapper", "text_config": config})


def with_unknown_keys(folder, config):
    config["quantization_config"]["notes"] = {"by": "Zoë 🙂", "ranges": [[0.0, math.inf], math.nan]}
    plainly(folder, {**config, "time_step_limit": [-math.inf, "NaN"]})


def with_nulls(folder, config):
    lists = ["ignored_layers", "modules_to_not_convert", "dynamic", "modules_in_block_to_quantize"]
    config["quantization_config"] = dict.fromkeys(lists) | config["quantization_config"]
    plainly(folder, {**config, "text_config": None, "layer_types": None})


def with_the_method_in_capitals(folder, config):
    settings = config["quantization_config"]
    settings["quant_method"] = settings["quant_method"].upper()
    plainly(folder, config)


def in_a_cache(folder, config):
    blobs, snapshot = folder / "blobs", folder / "snapshots" / "abc"
    files = list(folder.iterdir())
    for made in [blobs, snapshot, folder / "snapshots" / "older", folder / "refs"]:
        made.mkdir(parents=True)
    (folder / "refs" / "main").write_text("abc")
    for number, file in enumerate(files):
        file.rename(blobs / str(number))
        (snapshot / file.name).symlink_to(f"../../blobs/{number}")
    return snapshot


def with_a_stale_sidecar(folder, config):
    (folder / "quant_config.json").write_text('{"w_bit": 3, "q_group_size": 64}')


WAYS = {
    "crlf": rewrite(lambda text: text.replace("\n", "\r\n").encode()),
    "text-config": under_text_config,
    "unknown-keys": with_unknown_keys,
    "nulls": with_nulls,
    "capitals": with_the_method_in_capitals,
    "cache": in_a_cache,
    "stale-sidecar": with_a_stale_sidecar,
}


def faulty(method):
    """Its findings show that the settings were read."""
    model = small_moe(method)
    model.make_float("model.layers.2.self_attn.o_proj")
    model.config["name"] = "Zoë 🙂"
    return model


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("method", ["compressed-tensors", "gptq", "fp8"])
def test_audit(method, way):
    model = faulty(method)
    folder = model.save(shards=3)
    expected = audit(folder, "--tp", 2, status=1)
    inner = WAYS[way](folder, model.config) or folder
    for path in {folder, inner, inner / "config.json"}:
        assert audit(path, "--tp", 2, status=1) == expected


@pytest.mark.parametrize("way", WAYS)
def test_reference(way):
    source = shared("checkpoints/ct-w4a16-g32-sym")
    inputs = f"{source}.answers.safetensors"
    folder = Path(shutil.copytree(source, "copy", copy_function=shutil.copyfile))
    folder.chmod(0o755)
    WAYS[way](folder, json.loads((folder / "config.json").read_text()))
    for path, out in [(source, "clean"), (folder, "other")]:
        quantcheck("reference", path, "--layer", 0, "--input", inputs, "--out", out)
    assert read_raw(Path("other")) == read_raw(Path("clean"))


@pytest.mark.parametrize(
    ("method", "file", "spell"),
    [
        ("gptq", "quantize_config.json", dict),
        ("modelopt", "hf_quant_config.json", lambda settings: {"quantization": settings}),
        (
            "awq",
            "quant_config.json",
            lambda _: {"w_bit": 4, "q_group_size": 128, "version": "GEMM"},
        ),
    ],
)
@pytest.mark.parametrize("left_in_config", [None, "the method", "all"])
def test_settings_in_a_file_of_their_own(method, file, spell, left_in_config):
    model = faulty(method)
    expected = audit(model, status=1)
    settings = {key: value for key, value in model.settings.items() if key != "quant_method"}
    if left_in_config != "all":
        model.config["quantization_config"] = left_in_config and {"quant_method": method}
    folder = model.save()
    (folder / file).write_text(json.dumps(spell(settings)))
    assert audit(folder, status=1) == expected


UNREADABLE = {
    "utf-16": "UTF-16",
    "utf-16-be": "UTF-16",
    "utf-32": "UTF-32",
    "utf-8-sig": "byte-order mark",
    "latin-1": "not UTF-8",
}


@pytest.mark.parametrize("encoding", UNREADABLE)
@pytest.mark.parametrize(
    "name",
    ["config.json", "quantize_config.json", "model.safetensors.index.json", "tokenizer.json"],
)
def test_a_file_that_python_cannot_read_is_reported(name, encoding):
    folder = small_moe("gptq").save(shards=2)
    file = folder / name
    content = json.loads(file.read_text()) if file.exists() else {}
    file.write_text(json.dumps({**content, "by": "Zoë"}, ensure_ascii=False), encoding=encoding)
    with pytest.raises((UnicodeDecodeError, json.JSONDecodeError)):
        json.loads(file.read_text(encoding="utf-8"))

    finding = audit(folder, status=1)[0]
    assert finding["check"] == "encoding"
    assert finding["message"].startswith(name)
    assert UNREADABLE[encoding] in finding["message"]
    if name != "tokenizer.json":
        options = ["--layer", 1, "--input", "in", "--out", "out"]
        assert UNREADABLE[encoding] in quantcheck("reference", folder, *options, status=2).stderr


def test_our_own_files_may_have_a_byte_order_mark_but_are_never_utf_16():
    text = (SOURCE / "golden/samples/cases/fp8.gemm-76396b72.json").read_text()
    Path("case.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    quantcheck("replay", "case.json", "--impl", "builtin")
    Path("case.json").write_text(text, encoding="utf-16")
    assert "UTF-16" in quantcheck("replay", "case.json", "--impl", "builtin", status=2).stderr


def test_bits_and_a_group_size_alone_are_not_taken_for_gptq():
    """MLX saves them so, with tensors of its own."""
    model = small_moe("gptq")
    model.config["quantization_config"] = {"bits": 4, "group_size": 64}
    for name, (outputs, inputs) in model.sizes.items():
        model.remove(name)
        model.parameter(f"{name}.weight", outputs, inputs // 8, dtype="U32")
        model.parameter(f"{name}.scales", outputs, inputs // 64)
        model.parameter(f"{name}.biases", outputs, inputs // 64)
    (finding,) = audit(model, status=77)
    assert "names no quant_method" in finding["message"]


def test_a_config_under_its_own_name_is_read_without_its_neighbours():
    folder = faulty("gptq").save()
    shutil.copy(folder / "config.json", folder / "other-model.json")
    assert [finding["check"] for finding in audit(folder / "other-model.json")] == ["not-checked"]


def group(settings):
    return settings["config_groups"]["group_0"]


def add_rival_group(settings):
    rival = {**group(settings)["weights"], "num_bits": 8}
    settings["config_groups"]["group_1"] = {"targets": ["Linear"], "weights": rival}


@pytest.mark.parametrize(
    ("method", "change", "key"),
    [
        ("compressed-tensors", lambda s: s["ignore"].append("re:*.gate"), "ignore[2]"),
        ("compressed-tensors", lambda s: group(s)["targets"].append("re:(a"), "group_0.targets[1]"),
        ("compressed-tensors", lambda s: s.update(ignore="lm_head"), "quantization_config.ignore"),
        ("compressed-tensors", lambda s: group(s)["weights"].pop("group_size"), "group_size"),
        (
            "compressed-tensors",
            lambda s: group(s)["weights"].update(strategy="channel"),
            "group_size",
        ),
        ("compressed-tensors", add_rival_group, "group_1.targets[0]"),
        ("gptq", lambda s: s.update(dynamic={"-:[a": {}}), "dynamic.-:[a"),
        ("gptq", lambda s: s.update(group_size=0), "group_size"),
        ("quark", lambda s: s["exclude"].append(7), "exclude[2]"),
        ("fp8", lambda s: s.update(weight_block_size=[128]), "weight_block_size"),
    ],
)
def test_a_malformed_or_contradictory_config_names_its_key(method, change, key):
    model = small_moe(method)
    change(model.settings)
    message = quantcheck("audit", model.save(), status=2).stderr
    assert "config.json" in message
    assert key in message


def test_two_copies_that_differ_are_refused():
    folder = small_moe("gptq").save()
    (folder / "quantize_config.json").write_text('{"bits": 4, "group_size": 64}')
    message = quantcheck("audit", folder, status=2).stderr
    assert "group_size is 128, but group_size in quantize_config.json is 64" in message

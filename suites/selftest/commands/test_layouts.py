"""What `reference` and `audit` make of each layout, and of configs and tensors near to one."""

import json
from pathlib import Path

import pytest
from audit_models import audit, errors
from support import quantcheck, quantcheck_json
from tensor_files import packed, read_raw, values_of, write_raw

WEIGHTS = Path("model/model.safetensors")
LAYER = "model.layers.2"
EXPERT = f"{LAYER}.mlp.experts.0.up_proj"
STATE = f"{EXPERT}.weight.quant_state.bitsandbytes__nf4"
GROUP = "config_groups/group_0"
QUARK = "global_quant_config/weight"
LAYOUTS = [
    row["id"]
    for row in quantcheck_json("list", "layouts")
    if not row["id"].startswith(("float", "gguf-", "unpacked", "gpt-oss"))
]


def generate(layout, out="model"):
    options = ["--family", "qwen3_moe", "--exclude", "exact-names"]
    quantcheck("generate", "--layout", layout, *options, "--out", out)


def settings_of(folder="model"):
    return json.loads(Path(folder, "config.json").read_text())["quantization_config"]


def change(path, value):
    """Sets a key of the quantization config. Slashes part the keys on the way to it."""
    config = json.loads(Path("model/config.json").read_text())
    *parents, key = ["quantization_config", *path.split("/")]
    place = config
    for parent in parents:
        place = place[int(parent)] if isinstance(place, list) else place[parent]
    place[key] = value
    Path("model/config.json").write_text(json.dumps(config))


def reference(status=0, folder="model"):
    """The layer's output, or the complaint."""
    hidden = json.loads(Path(folder, "config.json").read_text())["hidden_size"]
    tokens = [(7 * i % 11 - 5) / 4 for i in range(hidden)]
    write_raw(Path("in"), {"hidden_states": packed("F32", [1, hidden], tokens)})
    options = ["--layer", 2, "--input", "in", "--out", "out"]
    result = quantcheck("reference", folder, *options, status=status)
    return result.stderr if status else values_of(read_raw(Path("out"))["moe_output"])


def take_layer_from(layout):
    """Stores one layer in another layout, and gives that layer's output."""
    generate(layout, "other")
    ours, theirs = read_raw(WEIGHTS), read_raw(Path("other/model.safetensors"))
    kept = {name: tensor for name, tensor in ours.items() if not name.startswith(f"{LAYER}.")}
    write_raw(WEIGHTS, kept | {k: v for k, v in theirs.items() if k.startswith(f"{LAYER}.")})
    return reference(folder="other")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layer_is_computed_unless_it_lacks_its_scales(layout):
    generate(layout)
    assert any(reference())
    tensors = read_raw(WEIGHTS)
    suffixes = ["weight_scale", "weight_scale_inv", "scales", "weight.absmax"]
    (name,) = tensors.keys() & {f"{EXPERT}.{suffix}" for suffix in suffixes}
    del tensors[name]
    write_raw(WEIGHTS, tensors)
    assert name in reference(status=2)
    assert errors("model", check="missing-tensor").keys() == {EXPERT}


@pytest.mark.parametrize(
    ("layout", "path", "value", "word"),
    [
        ("compressed-tensors-nvfp4", f"{GROUP}/weights/group_size", 8, "group_0"),
        ("compressed-tensors-nvfp4", "format", "lut-b", "group_0"),
        ("compressed-tensors-mxfp4", f"{GROUP}/weights/symmetric", False, "group_0"),
        ("compressed-tensors-mxfp8", f"{GROUP}/weights/scale_dtype", None, "group_0"),
        ("compressed-tensors-int4-bytes", f"{GROUP}/weights/actorder", "group", "group_0"),
        ("compressed-tensors-int4-bytes", f"{GROUP}/weights/num_bits", 2, "group_0"),
        ("modelopt-int4", "pre_quant_scale", True, "pre_quant_scale"),
        ("modelopt-int4", "has_zero_point", True, "has_zero_point"),
        ("modelopt-int8", "quant_algo", "W8A8_SQ_PER_CHANNEL", "scheme of modelopt"),
        ("modelopt-mxfp8", "group_size", 16, "scheme of modelopt"),
        ("quark-int4", "export/pack_method", "shuffle", "global_quant_config"),
        ("quark-int4", f"{QUARK}/symmetric", False, "global_quant_config"),
        ("quark-int4", f"{QUARK}/zero_point_type", "float32", "global_quant_config"),
        ("quark-int4", f"{QUARK}/ch_axis", 0, "global_quant_config"),
        ("quark-int4", f"{QUARK}/qscheme", "per_tensor", "global_quant_config"),
        ("quark-int4", "export/weight_format", "fake_quantized", "global_quant_config"),
        ("quark-mxfp6-e2m3", f"{QUARK}/dtype", "mx", "global_quant_config"),
        ("quark-nvfp4", f"{QUARK}/1/dtype", "fp8_e5m3", "global_quant_config"),
        ("quark-nvfp4", f"{QUARK}/1/is_scale_quant", False, "global_quant_config"),
        ("quark-nvfp4", f"{QUARK}/0/is_dynamic", True, "is_dynamic"),
        ("auto-round-gptq-v1", "packing_format", "auto_round:marlin", "scheme of auto-round"),
        ("auto-round-gptq-v1", "act_bits", 8, "scheme of auto-round"),
        ("auto-round-gptq-v1", "data_type", "int_asym_dq", "scheme of auto-round"),
        ("auto-round-awq", "bits", 8, "scheme of auto-round"),
        ("auto-round-mxfp4", "packing_format", "auto_round:fake", "scheme of auto-round"),
        ("auto-round-mxfp4", "rotation_config", {"block_size": 32}, "rotation_config"),
        ("bitsandbytes-nf4", "bnb_4bit_quant_type", "fp4", "bnb_4bit_quant_type"),
        ("bitsandbytes-nf4", "bnb_4bit_quant_storage", "bfloat16", "bnb_4bit_quant_storage"),
        ("bitsandbytes-nf4", "load_in_8bit", True, "load_in_8bit"),
        ("mxfp8", "weight_block_size", [32, 32], "scheme of mxfp8"),
        ("mxfp8", "moe_quant_algo", "NVFP4", "moe_quant_algo"),
    ],
)
def test_a_format_near_to_a_layout_is_refused_by_name(layout, path, value, word):
    generate(layout)
    change(path, value)
    complaint = reference(status=2)
    assert word in complaint
    assert "not supported" in complaint


def test_a_scale_for_the_inputs_of_modelopt_s_awq_is_refused():
    generate("modelopt-int4")
    name = f"{EXPERT}.pre_quant_scale"
    write_raw(WEIGHTS, read_raw(WEIGHTS) | {name: packed("F32", [1], [2])})
    assert name in reference(status=2)


def test_a_global_scale_of_zero_cannot_divide():
    generate("compressed-tensors-nvfp4")
    name = f"{EXPERT}.weight_global_scale"
    write_raw(WEIGHTS, read_raw(WEIGHTS) | {name: packed("F32", [1], [0])})
    assert f"{name} is not positive" in reference(status=2)


def test_modelopt_gives_each_layer_its_algorithm():
    generate("modelopt-fp8")
    expected = take_layer_from("modelopt-mxfp4")
    modules = [n.removesuffix(".weight_scale") for n in read_raw(WEIGHTS) if "weight_scale" in n]
    change("quant_algo", "MIXED_PRECISION")
    entries = {name: {"quant_algo": "W8A16_FP8"} for name in modules}
    change("quantized_layers", entries)
    assert EXPERT in errors("model")
    mxfp4 = {name: {"quant_algo": "W4A16_MXFP4"} for name in modules if f"{LAYER}." in name}
    change("quantized_layers", entries | mxfp4)
    assert reference() == expected
    assert audit("model") == []


@pytest.mark.parametrize("entry", [LAYER, r"layers\.2\."])
def test_auto_round_gives_a_layer_the_scheme_of_its_entry(entry):
    generate("auto-round-mxfp4")
    expected = take_layer_from("auto-round-mxfp8")
    assert EXPERT in errors("model")
    change("extra_config", settings_of()["extra_config"] | {entry: {"bits": 8}})
    assert reference() == expected
    assert audit("model") == []


@pytest.mark.parametrize("blocks", ["model.layers.0.,model.layers.2.", [["model.layers.2."]]])
def test_auto_round_quantizes_only_the_blocks_that_it_lists(blocks):
    generate("auto-round-awq")
    change("block_name_to_quantize", blocks)
    found = errors("model")
    assert EXPERT not in found
    assert "block_name_to_quantize" in found[EXPERT.replace(".2.", ".3.")]
    change("block_name_to_quantize", "model.layers")
    assert audit("model") == []


@pytest.mark.parametrize(
    ("state", "word"),
    [
        ({"shape": [4]}, "shape"),
        ({"shape": [2**40, 2**40]}, "shape"),
        ({"blocksize": 48}, "blocksize"),
        ({"blocksize": 32}, "weight.absmax"),
        ({"nested_blocksize": 128}, "nested_blocksize"),
        ({"nested_offset": None}, "nested_offset"),
    ],
)
def test_the_state_of_bitsandbytes_must_fit_its_tensors(state, word):
    generate("bitsandbytes-nf4-nested")
    tensors = read_raw(WEIGHTS)
    text = json.dumps(json.loads(tensors[STATE][2]) | state).encode()
    write_raw(WEIGHTS, tensors | {STATE: ("U8", [len(text)], text)})
    assert word in reference(status=2)


def test_the_audit_takes_any_size_of_block_that_bitsandbytes_could_have():
    generate("bitsandbytes-nf4")
    tensors = read_raw(WEIGHTS)
    name = f"{EXPERT}.weight.absmax"
    scales = values_of(tensors[name])
    write_raw(WEIGHTS, tensors | {name: packed("F32", [len(scales) // 2], scales[::2])})
    assert audit("model") == []
    write_raw(WEIGHTS, tensors | {name: packed("F32", [len(scales) - 1], scales[1:])})
    assert "weights" in errors("model", check="misshapen-tensor")[EXPERT]


def test_an_index_alone_shows_that_bitsandbytes_has_quantized():
    generate("bitsandbytes-nf4")
    index = {"weight_map": dict.fromkeys(read_raw(WEIGHTS), "absent.safetensors")}
    Path("model/model.safetensors.index.json").write_text(json.dumps(index))
    WEIGHTS.unlink()
    report = quantcheck_json("audit", "model/model.safetensors.index.json")
    assert report["errors"] == 0
    assert report["quantized_modules"] > report["float_modules"]

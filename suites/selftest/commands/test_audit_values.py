"""What `audit` finds in the values of a safetensors checkpoint, and what it must let pass."""

import json
import os
import pty
import subprocess

import pytest
from support import COMMAND, quantcheck, quantcheck_json, shared
from tensor_files import write_raw
from value_models import INF, NAN, Checkpoint, assert_clean, assert_found, encoded, findings

LAYOUTS = [
    row["id"]
    for row in quantcheck_json("list", "layouts")
    if not row["id"].startswith(("float", "gguf-", "unpacked"))
]
NAN_CODES = {"F8_E4M3": 0x7F, "F8_E8M0": 0xFF, "U8": 0xFF}
DOWN = "experts.1.down_proj"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_clean_until_its_last_scale_is_nan(layout):
    model = Checkpoint(layout, "llama")
    assert_clean(model)
    endings = ("weight_scale", "weight_scale_inv", "scales", "absmax")
    name = model.last(endings)
    model.put(name, -1, NAN_CODES.get(model.tensors[name][0], NAN))
    assert_found(model, "non-finite", name, "is NaN")


@pytest.mark.parametrize(
    ("dtype", "largest", "faulty", "kind"),
    [
        ("F64", 1e308, INF, "infinite"),
        ("F32", -3.4e38, NAN, "NaN"),
        ("F16", 65504, -INF, "infinite"),
        ("BF16", 3.39e38, INF, "infinite"),
        ("F8_E4M3", 0xFE, 0xFF, "NaN"),
        ("F8_E4M3FNUZ", 0xFF, 0x80, "NaN"),
        ("F8_E5M2", 0x7B, 0x7C, "infinite"),
        ("F8_E8M0", 0xFE, 0xFF, "NaN"),
    ],
)
def test_each_number_type_at_the_ends_of_a_piece_and_of_the_tensor(dtype, largest, faulty, kind):
    model, count = Checkpoint("awq"), 2**17 + 5
    model.tensors["model.extra.table"] = dtype, [count], encoded(dtype, largest) * count
    assert_clean(model)
    for faults, position in enumerate([count - 1, 2**17 - 1, 0], 1):
        model.put("model.extra.table", position, faulty)
        text = f"table is {kind} at {faults} of {count} values, first at [{position}]"
        assert_found(model, "non-finite", "model.extra", text)


def test_a_nan_is_found_under_a_method_that_is_not_known():
    model = Checkpoint("awq")
    model.settings["quant_method"] = "novel"
    assert {finding["check"] for finding in findings(model, 77)} == {"not-checked"}
    model.put(model.last(".scales"), 0, NAN)
    assert findings(model, 1)[0]["check"] == "non-finite"


@pytest.mark.parametrize(
    ("layout", "ending", "value", "check", "words"),
    [
        ("fp8-block", "weight", 0x7F, "non-finite", "weight is NaN"),
        ("fp8-block", "weight_scale_inv", -0.5, "scale", "negative"),
        ("fp8-block", "weight_scale_inv", 4480, "huge-value", "about 2.0e+06"),
        ("fp8-channel", "weight_scale", 0, "scale", "zero at [0, 0], where the codes are not"),
        ("quark-mxfp4", "weight_scale", 250, "huge-value", "about 1.1e+37"),
        ("modelopt-nvfp4", "weight_scale_2", 26880, "huge-value", "reciprocal"),
        ("compressed-tensors-nvfp4", "weight_global_scale", 1 / 26880, "huge-value", "reciprocal"),
        ("compressed-tensors-nvfp4", "weight_global_scale", 0, "scale", "is zero"),
        ("modelopt-nvfp4", "input_scale", 1e30, "huge-value", "input_scale reaches 1e+30"),
        ("modelopt-nvfp4", "weight_scale", 0xB8, "scale", "negative"),
        ("modelopt-nvfp4", "weight_scale_2", 0, "scale", "is zero"),
        ("modelopt-nvfp4", "input_scale", 1e-42, "scale", "is subnormal"),
        ("compressed-tensors-nvfp4", "weight_global_scale", INF, "non-finite", "is infinite."),
        ("modelopt-nvfp4", "input_scale", -1, "scale", "is negative"),
        ("awq", "scales", -0.5, "scale", "asymmetric integers"),
    ],
)
def test_one_wrong_value(layout, ending, value, check, words):
    model = Checkpoint(layout)
    name = model.last(f"{DOWN}.{ending}")
    model.put(name, 0, value)
    assert_found(model, check, name, words)


@pytest.mark.parametrize(
    ("layout", "ending", "value", "check", "words"),
    [
        ("awq", "scales", 0, "scale", "zero throughout"),
        ("awq", "scales", 1, "scale", "1 throughout"),
        ("awq", "qzeros", 0, "zero-points", "never filled"),
        ("awq", "qweight", 0x77777777, "zero-weights", "all zero"),
        ("quark-mxfp4", "weight_scale", 0, "scale", "zero throughout"),
        ("fp8-block", "weight", 0x80, "zero-weights", "all zero"),
    ],
)
def test_a_tensor_that_was_never_filled(layout, ending, value, check, words):
    model = Checkpoint(layout)
    name = model.last(f"{DOWN}.{ending}")
    model.fill(name, value)
    assert_found(model, check, name, words)


def test_codes_that_are_a_filler():
    model = Checkpoint("awq")
    model.fill(model.last(".qweight"), 0x30303030)
    assert_found(model, "zero-weights", model.last(".qweight"), "one byte throughout", status=0)


def test_values_that_quantizers_do_write():
    model = Checkpoint("fp8-channel")
    model.fill(model.last(f"{DOWN}.weight"), 0, expert=2)
    model.put(model.last(f"{DOWN}.weight_scale"), 2, 0)
    model.fill(model.last("up_proj.weight_scale"), 1)
    model.put(model.last("gate_proj.weight_scale"), 0, 1e-42)
    model.add(model.last("up_proj.weight").replace("weight", "input_scale"), "F32", [], [0])
    assert_clean(model)

    model = Checkpoint("awq")
    model.fill(model.last(".qzeros"), 0x88888888 - 2**32)
    model.put(model.last(".scales"), 0, -0.01, 0)
    assert_clean(model)


def test_a_scale_that_divides_may_be_huge_but_not_zero():
    model = Checkpoint("fp8-block")
    model.settings["weight_scale_semantics"] = "inverse"
    name = model.last("weight_scale_inv")
    model.put(name, 0, 1e30)
    assert [finding["check"] for finding in findings(model, 77)] == ["not-checked"]
    model.put(name, 0, 0)
    assert "weight_scale_inv is zero" in findings(model, 1)[0]["message"]


@pytest.mark.parametrize(
    ("name", "shape", "allowed", "faulty"),
    [
        ("self_attn.causal_mask", [1, 1], -INF, INF),
        ("self_attn.bias", [1, 1, 1, 1], -INF, NAN),
        ("mlp.gate.e_score_correction_bias", [1], -INF, INF),
        ("self_attn.o_proj.input_max", [], INF, NAN),
        ("self_attn.o_proj.bias", [1], 0, -INF),
        ("self_attn.other_norm.weight", [1], 0, -INF),
    ],
)
def test_what_may_be_infinite(name, shape, allowed, faulty):
    model = Checkpoint("awq")
    name = f"model.layers.1.{name}"
    model.add(name, "F32", shape, [allowed])
    assert_clean(model)
    model.put(name, 0, faulty)
    assert_found(model, "non-finite", name)


def test_cache_scales_that_were_never_calibrated():
    model = Checkpoint("fp8-tensor")
    for name in model.names("o_proj.weight"):
        for scale in ("k_scale", "v_scale"):
            model.add(name.replace("o_proj.weight", scale), "BF16", [1], [1])
    assert_clean(model)
    model.put(model.last("k_scale"), 0, 0)
    assert_found(model, "scale", model.last("k_scale"), "k_scale is zero")


def test_stacked_experts_are_named():
    model = Checkpoint("gpt-oss-mxfp4")
    name = model.last("down_proj_scales")
    _, (experts, rows, groups), _ = model.tensors[name]
    model.put(name, (2 * rows + 5) * groups, 0xFF)
    assert_found(model, "non-finite", name, "in expert 2 at 1 of", "first at [2, 5, 0]")
    model.put(name, 0, 0xFF)
    assert_found(model, "non-finite", name, "in experts 0 and 2 at 2 of", "first at [0, 0, 0]")
    model.fill(name, 0xFF)
    assert_found(model, "non-finite", name, f"in all {experts} experts")
    model.fill(name, 120)
    model.fill(model.last("down_proj_blocks"), 0, expert=1)
    assert_found(model, "zero-weights", name, "all zero in expert 1.")


@pytest.mark.parametrize(
    ("value", "check", "words"), [(0, "zero-weights", "all zero"), (1e36, "huge-value", "e+3")]
)
def test_float_weights_that_were_never_loaded(value, check, words):
    model = Checkpoint("awq")
    _, shape, _ = model.tensors["lm_head.weight"]
    model.add("lm_head.weight", "F32", shape, [value] + [0] * (shape[0] * shape[1] - 1))
    assert_found(model, check, "lm_head", words)


def test_zeros_that_are_there_on_purpose():
    model = Checkpoint("fp8-block")
    model.fill(model.last("input_layernorm.weight"), 0)
    assert_clean(model)
    model.fill(model.last(".gate.weight"), 0)
    assert_found(model, "zero-weights", model.last(".gate.weight"), status=0)

    model = Checkpoint("fp8-block", "llama")
    model.fill(model.last("o_proj.weight"), 0)
    assert_found(model, "zero-weights", model.last("o_proj.weight"))
    model.fill(model.last("down_proj.weight"), 0)
    assert ["adds nothing" in finding["message"] for finding in findings(model, 0)] == [True, True]


def test_a_hole_in_a_projection():
    model = Checkpoint("awq")
    name = "model.visual.blocks.0.mlp.up_proj.weight"
    model.tensors[name] = "F16", [1024, 1024], bytes(2**21)
    model.put(name, 0, 0.5)
    holes = [found for found in findings(model, 0) if found["check"] == "zero-weights"]
    assert ["left a hole" in found["message"] for found in holes] == [True]


def test_many_modules_with_one_cause_are_one_finding():
    model = Checkpoint("awq")
    names = model.names(".scales")
    for name in names[:2]:
        model.put(name, 0, NAN)
    assert [f"{finding['module']}.scales" for finding in findings(model, 1)] == names[:2]
    for name in names:
        model.put(name, 0, NAN)
    others = assert_found(model, "non-finite", names[0])
    assert [f"{module}.scales" for module in others] == names[1:]


def test_gate_and_up_under_different_global_scales():
    model = Checkpoint("modelopt-nvfp4")
    gate, up = (model.last(f"experts.1.{name}_proj.weight_scale_2") for name in ("gate", "up"))
    model.put(gate, 0, 0.001)
    for scale, status in [(0.0015, 0), (0.004, 1)]:
        model.put(up, 0, scale)
        assert_found(model, "fused-scale", up, "gate_proj", f"{scale / 0.001:g}.", status=status)


def test_headers_only_says_what_it_left_out():
    model = Checkpoint("awq")
    model.put(model.last(".scales"), 0, NAN)
    whole = quantcheck_json("audit", model.save(), status=1)
    assert whole["bytes_read"] == sum(len(raw) for _, _, raw in model.tensors.values())
    assert whole["left_out"] == []
    quick = quantcheck_json("audit", "model", "--headers-only")
    assert (quick["bytes_read"], quick["findings"]) == (0, [])
    assert "NaNs" in quick["left_out"][0]
    assert quick["left_out"][0] in quantcheck("audit", "model", "--headers-only").stdout


def test_a_tensor_of_an_unknown_type_is_named_as_unread():
    model = Checkpoint("awq")
    model.tensors["model.rotary.table"] = "C64", [1], bytes(8)
    (finding,) = findings(model, 0)
    assert '"model.rotary.table" are not read' in finding["message"]


def test_a_module_in_two_shards_is_read_and_left_as_it_was():
    model = Checkpoint("fp8-channel")
    name = model.last("weight_scale")
    model.put(name, 1, 0)
    apart = {name: model.tensors.pop(name)}
    folder = model.save()
    write_raw(folder / "apart.safetensors", apart)
    places = dict.fromkeys(model.tensors, "model.safetensors") | {name: "apart.safetensors"}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))

    def state():
        return {file: (file.stat().st_mtime_ns, file.read_bytes()) for file in folder.iterdir()}

    before = state()
    assert_found(folder, "scale", name, "at [1, 0]")
    assert state() == before
    os.truncate(folder / "apart.safetensors", (folder / "apart.safetensors").stat().st_size - 1)
    refusal = quantcheck("audit", folder, status=2).stderr
    assert "apart.safetensors" in refusal
    assert "truncated" in refusal


def test_progress_is_drawn_on_a_terminal_and_short_work_leaves_none_in_a_log():
    folder = Checkpoint("awq").save()
    screen, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    subprocess.run([COMMAND, "audit", folder], stderr=terminal, env=environment, check=True)
    os.set_blocking(screen, False)
    drawn = os.read(screen, 1 << 16)
    assert b"%  0:00  read 0.0 of 0.0 GB" in drawn
    assert drawn.endswith(b"\r\x1b[K")
    assert quantcheck("audit", folder).stderr == ""


@pytest.mark.parametrize(
    "name", ["nvfp4-nan-block-scale", "gguf-nan-scales-in-one-expert", "gptq-v2-zeros-labelled-v1"]
)
def test_public_reports(name):
    folder = shared(f"cases/reports/{name}")
    assert_clean(folder / "healthy")
    (finding,) = findings(folder / "faulty", 1)
    expected = json.loads((folder / "expect.json").read_text())["names"]
    assert expected in finding["module"] + finding["message"]

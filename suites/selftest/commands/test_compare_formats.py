"""`compare` pairs modules however each side is saved, and says what it could not pair."""

import json
import shutil
from pathlib import Path

import pytest
from compare_models import (
    EXPERTS,
    GROUP,
    HEADS,
    KV_HEADS,
    LAYERS,
    as_awq,
    as_fp8_blocks,
    as_gptq_in_act_order,
    as_mxfp4,
    compare,
    compressed_tensors_config,
    errors_of,
    float_model,
    np,
    packed_model,
    quantized,
    rounded,
    save,
    smoothed,
)
from support import quantcheck, quantcheck_json

DENSE, SPARSE = float_model(), float_model(experts=EXPERTS)
UP = "model.layers.1.mlp.up_proj"
EXPERT = "model.layers.1.mlp.experts"
GROUPS = {"bits": 4, "group_size": GROUP}
FP8 = {"quant_method": "fp8", "weight_block_size": [64, 64]}
LAYOUTS = {
    "awq": (lambda weights: as_awq(*rounded(weights)), {"quant_method": "awq", **GROUPS}),
    "gptq": (
        as_gptq_in_act_order,
        {"quant_method": "gptq", "format": "gptq_v2", "desc_act": True, "sym": False, **GROUPS},
    ),
    "fp8": (as_fp8_blocks, FP8),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rounding_leaves_what_the_layout_explains(layout):
    pack, config = LAYOUTS[layout]
    save("quantized", packed_model(DENSE, pack), config)
    quantcheck("compare", "quantized", save("original", DENSE), "--report", "out")
    modules = json.loads(Path("out/report.json").read_text())["modules"]
    ratios = [each["error"] / each["explained"] for each in modules if "proj" in each["module"]]
    assert ratios == pytest.approx([1] * 7 * LAYERS, abs=0.15)


def test_mistakes_of_particular_layouts():
    pack, config = LAYOUTS["awq"]
    tensors = packed_model(DENSE, pack)
    codes = tensors[f"{UP}.qweight"] = tensors[f"{UP}.qweight"].copy()
    codes.view(np.uint8)[:] = codes.view(np.uint8) >> 4 | codes.view(np.uint8) << 4
    assert errors_of(compare(tensors, DENSE, config)) == {UP: "nibble-order"}

    pack, config = LAYOUTS["gptq"]
    found = errors_of(compare(packed_model(DENSE, pack), DENSE, config | {"format": "gptq"}))
    assert list(found.values()) == ["zero-point"] * 7 * LAYERS


def test_generated_models_are_read():
    layouts = [each["id"] for each in quantcheck_json("list", "layouts")]
    stored = [name for name in layouts if not name.startswith(("unpacked", "gguf", "float"))]
    for layout in sorted({*stored[::8], "gpt-oss-mxfp4", "bitsandbytes-nf4", "gguf-iq2_xs"}):
        quantcheck("generate", "--layout", layout, "--out", layout)
        report = quantcheck_json("compare", layout, shutil.copytree(layout, f"{layout}-copy"))
        assert report["compared_modules"] > 20


def fused(model):
    model = dict(model)
    for name in list(model):
        for parts, whole in [(["q", "k", "v"], "qkv"), (["gate", "up"], "gate_up")]:
            if name.endswith(f".{parts[0]}_proj.weight"):
                block = name.rsplit(".", 2)[0]
                shares = [model.pop(f"{block}.{part}_proj.weight") for part in parts]
                model[f"{block}.{whole}_proj.weight"] = np.concatenate(shares)
    return model


def stacked(model, arrange=lambda weights: weights):
    model = fused(model)
    for layer in range(LAYERS):
        for name in ("gate_up_proj", "down_proj"):
            block = f"model.layers.{layer}.mlp.experts"
            experts = [model.pop(f"{block}.{expert}.{name}.weight") for expert in range(EXPERTS)]
            model[f"{block}.{name}"] = np.stack([arrange(weights) for weights in experts])
    return model


def renamed(model, *changes):
    for old, new in changes:
        model = {name.replace(old, new): weights for name, weights in model.items()}
    return model


MIXTRAL = [("mlp", "block_sparse_moe"), ("gate_proj", "w1"), ("up_proj", "w3"), ("down_proj", "w2")]


@pytest.mark.parametrize(
    "original",
    [
        SPARSE,
        stacked(SPARSE),
        stacked(SPARSE, np.transpose),
        renamed(SPARSE, ("model.", "model.language_model."), *MIXTRAL),
        renamed(SPARSE, ("model.", "wrapped.decoder.")),
    ],
    ids=["separate", "stacked", "inputs-first", "renamed", "unknown-prefix"],
)
def test_experts_against(original):
    tensors = quantized(smoothed(SPARSE, EXPERTS))
    compare(tensors, original, status=0)
    swapped = renamed(tensors, (f"{EXPERT}.0.up", "@"), (f"{EXPERT}.2.up", f"{EXPERT}.0.up"))
    found = errors_of(compare(renamed(swapped, ("@", f"{EXPERT}.2.up")), original))
    assert found == {f"{EXPERT}.{expert}.up_proj": "swapped" for expert in (0, 2)}


def test_fused_modules_against_separate_ones():
    tensors = quantized(fused(smoothed(DENSE)))
    compare(tensors, DENSE, status=0)
    module = "model.layers.1.mlp.gate_up_proj"
    for suffix in ("packed", "scale", "zero_point"):
        name = f"{module}.weight_{suffix}"
        tensors[name] = np.roll(tensors[name], len(tensors[name]) // 2, 0)
    assert errors_of(compare(tensors, DENSE)) == {module: "swapped"}


def test_quantized_stacks_name_the_expert():
    def interleaved(weights):
        halves = len(weights) > weights.shape[1]
        return np.stack(np.split(weights, 2), 1).reshape(weights.shape) if halves else weights

    tensors = stacked(SPARSE, interleaved)
    original = {n: w.swapaxes(1, 2) if w.ndim == 3 else w for n, w in tensors.items()}
    for name in [name for name in tensors if tensors[name].ndim == 3]:
        experts = [as_mxfp4(weights) for weights in tensors.pop(name)]
        tensors |= {f"{name}_{key}": np.stack([e[key] for e in experts]) for key in experts[0]}
    options = {"quantization": {"quant_method": "mxfp4"}, "model_type": "gpt_oss"}
    compare(tensors, original, status=0, **options)
    tensors[f"{EXPERT}.down_proj_scales"][2] += 1
    report = compare(tensors, original, **options)
    assert errors_of(report) == {f"{EXPERT}.down_proj": "constant-factor"}
    assert "expert 2" in report["findings"][0]["message"]


def test_what_has_no_counterpart_is_no_pass():
    tensors = quantized(DENSE)
    for ours, theirs in [
        (tensors, {name: w for name, w in DENSE.items() if UP not in name}),
        ({name: w for name, w in tensors.items() if UP not in name}, DENSE),
    ]:
        assert [f["module"] for f in compare(ours, theirs, status=77)["findings"]] == [UP]
    broken = DENSE | {f"{UP}.weight": DENSE[f"{UP}.weight"] * np.nan}
    assert [f["module"] for f in compare(tensors, broken, status=77)["findings"]] == [UP]
    in_halves = tensors | {"lm_head.weight": DENSE["lm_head.weight"][:, ::2]}
    assert "not supported" in str(compare(in_halves, DENSE, {"quant_method": "new"}, status=77))


def test_what_tools_add_and_drop_is_no_finding():
    tied = DENSE | {"lm_head.weight": DENSE["model.embed_tokens.weight"]}
    added = {f"{UP}.bias": np.zeros(192), "model.layers.0.self_attn.k_scale": np.ones(1)}
    original = {name: w for name, w in tied.items() if "lm_head" not in name}
    original["model.rotary_emb.inv_freq"] = np.ones(16)
    assert compare(quantized(tied) | added, original, status=0)["findings"] == []
    padded = {"lm_head.weight": np.pad(DENSE["lm_head.weight"], [(0, 8), (0, 0)])}
    assert compare(quantized(DENSE) | padded, DENSE, status=0)["warnings"] == 1


def test_a_gate_of_one_row_is_smoothed_too():
    name, norm = "model.layers.1.mlp.shared_expert_gate.weight", "post_attention_layernorm.weight"
    model, gate = smoothed(DENSE), DENSE[f"{UP}.weight"][:1]
    factors = DENSE[f"model.layers.1.{norm}"] / model[f"model.layers.1.{norm}"]
    compare(quantized(model) | {name: gate * factors}, DENSE | {name: gate[0]}, status=0)


def test_gpt2_stores_its_inputs_first():
    name, weights = "h.0.mlp.c_proj.weight", DENSE[f"{UP}.weight"]
    tensors = quantized({f"transformer.{name}": weights})
    compare(tensors, {name: weights.T}, status=0, model_type="gpt2")


def write_gguf(path, model, kind, architecture="llama", interleave=True, split=0, imatrix=0):
    """As llama.cpp's converter does, with the names and the quantizers of its library."""
    gguf = pytest.importorskip("gguf")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, LAYERS)
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=split)
    if imatrix:
        writer.add_uint32("quantize.imatrix.entries_count", imatrix)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    for name, weights in model.items():
        heads = HEADS if "q_proj" in name else KV_HEADS if "k_proj" in name else 0
        if heads and interleave:
            weights = weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2)
            weights = weights.reshape(model[name].shape)
        if ".experts.0." in name:
            weights = np.stack([model[name.replace("ts.0", f"ts.{e}")] for e in range(EXPERTS)])
        elif ".experts." in name:
            continue
        own = gguf.GGMLQuantizationType[kind if weights.ndim > 1 else "F32"]
        stored = gguf.quantize(weights.astype(np.float32), own)
        tensor = names.get_name(name.replace("experts.0", "experts"), (".weight", ".bias"))
        writer.add_tensor(tensor, stored, raw_dtype=own)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("kind", ["Q4_0", "Q5_0", "Q8_0"])
@pytest.mark.parametrize("original", ["original", "float-00002-of-00002.gguf"])
def test_gguf_against(original, kind):
    save("original", SPARSE)
    write_gguf("float.gguf", SPARSE, "F16", split=20)
    quantcheck("compare", write_gguf("good.gguf", SPARSE, kind), original)
    name = f"{EXPERT}.1.down_proj.weight"
    write_gguf("bad.gguf", SPARSE | {name: SPARSE[name] * 1.5}, kind)
    expected = {"blk.1.ffn_down_exps": "constant-factor"}
    if kind != "Q8_0":
        tensors = pytest.importorskip("gguf").GGUFReader("bad.gguf", "r+").tensors
        stored = next(each.data for each in tensors if each.name == "blk.0.attn_v.weight")
        codes = stored.reshape(len(stored), 4, -1)[..., -16:]
        codes[:] = codes >> 4 | codes << 4
        expected["blk.0.attn_v"] = "nibble-order"
    assert errors_of(quantcheck_json("compare", "bad.gguf", original, status=1)) == expected


def test_a_split_model_needs_all_its_parts_under_their_names():
    original = save("original", SPARSE)
    write_gguf("m.gguf", SPARSE, "Q8_0", split=20)
    first, second = sorted(Path().glob("m-*.gguf"))
    alone = first.rename("alone.gguf")
    assert "one of the 2 parts" in quantcheck("compare", alone, original, status=2).stderr
    assert first.name in quantcheck("compare", second, original, status=2).stderr


def test_an_importance_matrix_may_give_up_a_group():
    weights = DENSE[f"{UP}.weight"].copy()
    weights[::8, 32:64] = weights[::8, 32:64].clip(-0.002, 0.002)
    wide = {name: np.tile(w, 32) if UP in name else w for name, w in DENSE.items()}
    original = save("original", wide)
    wide[f"{UP}.weight"][:, :128] = weights
    quantcheck("compare", write_gguf("plain.gguf", wide, "Q4_0"), original, status=1)
    quantcheck("compare", write_gguf("weighted.gguf", wide, "Q4_0", imatrix=1), original)


def test_what_llama_cpp_does_to_an_architecture():
    def against_original(model, status, **options):
        file = write_gguf("model.gguf", model, "Q8_0", **options)
        return errors_of(quantcheck_json("compare", file, save("original", DENSE), status=status))

    assert list(against_original(DENSE, 1, interleave=False).values()) == ["row-order"] * 2 * LAYERS
    against_original(DENSE, 0, architecture="qwen2", interleave=False)
    one_added = {name: w + ("norm" in name) for name, w in DENSE.items()}
    against_original(one_added, 0, architecture="gemma", interleave=False)
    against_original(DENSE, 77, architecture="new")
    save("quantized", quantized(DENSE), compressed_tensors_config())
    quantcheck("compare", "quantized", write_gguf("float.gguf", DENSE, "BF16"))


def test_unusable_input_is_named():
    save("quantized", quantized(DENSE), compressed_tensors_config())
    save("original", DENSE)
    assert (
        "quantized model first" in quantcheck("compare", "original", "quantized", status=2).stderr
    )
    assert "given twice" in quantcheck("compare", "quantized", "./quantized", status=2).stderr
    assert "nowhere" in quantcheck("compare", "quantized", "nowhere", status=2).stderr
    for folder in ("original", "quantized"):
        file = Path(folder, "model.safetensors")
        file.write_bytes(file.read_bytes()[:-100])
        assert str(file) in quantcheck("compare", "quantized", "original", status=2).stderr


def test_the_page_shows_each_layer_and_keeps_names_as_text():
    name = "model.layers.1.<script>alert(1)</script>.weight"
    weights = DENSE[f"{UP}.weight"]
    save("quantized", quantized(DENSE) | {name: 2 * weights}, compressed_tensors_config())
    save("original", DENSE | {name: weights})
    quantcheck("compare", "quantized", "original", "--report", "page.html", status=1)
    page = Path("page.html").read_text()
    assert "<script" not in page and "&#60;script&#62;" in page
    assert page.count('class="damaged"') == 1 and page.count("<td style=") == 2 + 7 * LAYERS
    assert all(f"<th>layers.{layer}</th>" in page for layer in range(LAYERS))

"""Each kind of fault, planted in a checkpoint that is otherwise clean."""

import json
import re
from pathlib import Path

import pytest
from audit_models import (
    INT4,
    METHODS,
    audit,
    errors,
    modules_of,
    small_moe,
    unchecked,
    write_sparse,
)
from support import quantcheck

O_PROJ = "model.layers.1.self_attn.o_proj"
Q_PROJ = "model.layers.1.self_attn.q_proj"
EXPERTS = "model.layers.1.mlp.experts"
LISTS = {
    "compressed-tensors": "ignore",
    "quark": "exclude",
    "modelopt": "exclude_modules",
    "fp8": "modules_to_not_convert",
    "awq": "modules_to_not_convert",
}


def exclude(model, *entries):
    if model.method == "gptq":
        rules = {f"-:{re.escape(entry)}$": {} for entry in entries}
        model.settings.setdefault("dynamic", {}).update(rules)
    else:
        model.settings.setdefault(LISTS[model.method], []).extend(entries)


def apply_fixes(model):
    for fix in (finding["fix"] for finding in audit(model, status=1) if "fix" in finding):
        kept = [entry for entry in model.settings.get(fix["key"], []) if entry not in fix["remove"]]
        entries = fix["add"] + kept
        model.settings[fix["key"]] = {e: {} for e in entries} if model.method == "gptq" else entries


@pytest.mark.parametrize("method", METHODS)
def test_a_clean_checkpoint_has_no_finding(method):
    assert audit(small_moe(method)) == []
    assert audit(small_moe(method).save("sharded", shards=7), "--tp", 4, "--ep", 4) == []


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("prefix", [O_PROJ, EXPERTS, "model.layers.1.self_attn"])
def test_float_modules_that_are_not_excluded_get_a_spelling_that_works(method, prefix):
    model = small_moe(method)
    names = model.make_float(prefix)
    assert errors(model, check="not-excluded").keys() == set(names)
    apply_fixes(model)
    assert audit(model) == []


@pytest.mark.parametrize("method", METHODS)
def test_a_packed_module_that_is_excluded(method):
    model = small_moe(method)
    exclude(model, O_PROJ)
    found = errors(model, "--tp", 2, check="excluded")
    assert found.keys() == {O_PROJ}
    assert "a rank expects float [1024, 512] against" in found[O_PROJ]
    apply_fixes(model)
    assert audit(model) == []


@pytest.mark.parametrize(
    ("method", "entry", "caught"),
    [
        ("compressed-tensors", "re:.*mlp.gate", "model.layers.0.mlp.gate_proj"),
        ("compressed-tensors", "re:model.layers.1", "model.layers.11.self_attn.o_proj"),
        ("quark", "model.layers.1*", "model.layers.10.self_attn.o_proj"),
        ("modelopt", "model.layers.1*", "model.layers.11.self_attn.o_proj"),
        ("awq", "layers.1", "model.layers.11.self_attn.o_proj"),
    ],
)
def test_an_entry_that_reaches_too_far_is_narrowed(method, entry, caught):
    model = small_moe(method)
    if "layers.1" in entry:
        model.make_float("model.layers.1")
    exclude(model, entry)
    assert entry in errors(model, check="excluded")[caught]
    apply_fixes(model)
    assert audit(model) == []


@pytest.mark.parametrize(
    ("method", "entry", "works"),
    [
        ("compressed-tensors", r"re:.*\.1\.self_attn", True),
        ("compressed-tensors", r"re:(?i)MODEL\.layers\.1\.self", True),
        ("compressed-tensors", r"re:nothing|model\.layers\.[1]{1}\.x?self_(attn|other)", True),
        ("compressed-tensors", r"re:layers\.1\.self_attn", False),
        ("compressed-tensors", "model.layers.1.self_attn", False),
        ("compressed-tensors", "model.layers.1.self_attn.*", False),
        ("quark", "*.1.self_attn.[!x]_pro?", True),
        ("compressed-tensors", r"re:language_model\.model\.layers\.1\.self", False),
        ("quark", "*.1.self_attn", False),
        ("fp8", "layers.1.self_attn", True),
        ("fp8", "layers.1.self_at", False),
        ("awq", "layers.1.self_at", True),
        ("modelopt", "model.layers.1.self_attn*", True),
    ],
)
def test_each_dialect_reads_entries_in_its_own_way(method, entry, works):
    model = small_moe(method)
    names = model.make_float("model.layers.1.self_attn")
    exclude(model, entry)
    findings = audit(model, status=0 if works else 1)
    assert {m for f in findings if f["severity"] == "error" for m in modules_of(f)} == set(
        [] if works else names
    )
    assert any(f["check"] == "unmatched-entry" for f in findings) != works


def test_a_quark_glob_is_offered_as_a_regex():
    model = small_moe("quark")
    model.make_float(O_PROJ)
    exclude(model, "*.1.self_attn.o_proj")
    (finding,) = audit(model)
    model.settings["exclude"][-1:] = finding["fix"]["add"]
    assert audit(model) == []


def test_the_first_gptq_rule_wins():
    model = small_moe("gptq")
    model.make_float(O_PROJ)
    skip, keep = r"-:.*\.1\.self_attn\.o_proj", r"+:.*o_proj"
    model.settings["dynamic"] = {skip: {}, keep: {}}
    assert audit(model) == []
    model.settings["dynamic"] = {keep: {}, skip: {}}
    assert errors(model).keys() == {O_PROJ}


@pytest.mark.parametrize(
    ("model_type", "status"), [("qwen3_moe", 1), ("deepseek_v3", 0), ("new", 0)]
)
def test_a_linear_target_covers_a_router_that_is_linear(model_type, status):
    model = small_moe(model_type=model_type)
    model.settings["ignore"] = ["lm_head"]
    named = {m for finding in audit(model, status=status) for m in modules_of(finding)} - {""}
    routers = {f"model.layers.{layer}.mlp.gate" for layer in range(1, 12)}
    assert named == (set() if model_type == "deepseek_v3" else routers)


@pytest.mark.parametrize("version", ["5.2.0", "10.0.0.dev0"])
def test_a_router_saved_by_transformers_5_or_later_is_in_doubt(version):
    model = small_moe()
    model.settings["ignore"] = ["lm_head"]
    model.config["transformers_version"] = version
    assert [(f["severity"], len(modules_of(f))) for f in audit(model)] == [("warning", 11)]


def test_the_head_is_covered_unless_it_is_tied():
    model = small_moe()
    model.settings["ignore"].remove("lm_head")
    assert errors(model).keys() == {"lm_head"}
    model.config["tie_word_embeddings"] = True
    assert audit(model) == []


def test_packed_modules_that_nothing_selects():
    model = small_moe()
    model.settings["config_groups"]["group_0"]["targets"] = ["re:.*mlp.*_proj", "re:.*[qkv]_proj"]
    assert errors(model).keys() == {f"model.layers.{n}.self_attn.o_proj" for n in range(12)}
    del model.config["quantization_config"]
    assert "no quantization config" in errors(model)[Q_PROJ]


@pytest.mark.parametrize("method", METHODS)
def test_every_tensor_that_is_missing_or_misshapen(method):
    suffixes = [n[len(O_PROJ) + 1 :] for n in small_moe(method).tensors if n.startswith(O_PROJ)]
    for suffix in set(suffixes) - {"g_idx"}:
        model = small_moe(method)
        dtype, shape = model.tensors.pop(f"{O_PROJ}.{suffix}")
        assert f"no {suffix}," in errors(model, check="missing-tensor")[O_PROJ]
        for wrong in [(dtype, [*shape, 3, 3]), ("I8", shape)]:
            model.tensors[f"{O_PROJ}.{suffix}"] = wrong
            assert f"Its {suffix} is" in errors(model, check="misshapen-tensor")[O_PROJ]


def test_a_misshapen_scale_is_shown_whole_and_for_one_rank():
    model = small_moe()
    model.tensors[f"{O_PROJ}.weight_scale"] = "BF16", [1024, 16]
    message = errors(model, "--tp", 4, check="misshapen-tensor")[O_PROJ]
    assert all(shape in message for shape in ["[1024, 16]", "[1024, 8]", "[1024, 2]"])


def test_zero_points_that_a_symmetric_config_would_ignore():
    model = small_moe()
    model.settings["config_groups"]["group_0"]["weights"]["symmetric"] = True
    assert "symmetric" in errors(model)[O_PROJ]


def test_wrong_bits_where_no_scale_reveals_them():
    model = small_moe()
    weights = model.settings["config_groups"]["group_0"]["weights"]
    weights.update(strategy="channel", group_size=None, symmetric=True)
    for name, (outputs, _) in model.sizes.items():
        if model.tensors.pop(f"{name}.weight_zero_point", None):
            model.tensors[f"{name}.weight_scale"] = "BF16", [outputs, 1]
    assert audit(model) == []
    weights["num_bits"] = 8
    assert "hidden_size is 1024" in errors(model)[Q_PROJ]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("part", "fused"),
    [
        (Q_PROJ, "qkv_proj"),
        ("model.layers.0.mlp.up_proj", "gate_up_proj"),
        (f"{EXPERTS}.2", EXPERTS),
    ],
)
def test_a_partly_excluded_fused_module(method, part, fused):
    model = small_moe(method)
    exclude(model, *model.make_float(part))
    folder = model.save()
    with_weights = errors(folder)
    (folder / "model.safetensors").unlink()
    for found in (with_weights, errors(folder)):
        ((module, message),) = found.items()
        assert module.startswith(part)
        assert fused in message


def test_an_entry_that_matches_nothing_is_a_warning():
    model = small_moe()
    exclude(model, "model.layers.12.self_attn.o_proj")
    folder = model.save()
    assert [f["check"] for f in audit(folder)] == ["unmatched-entry"]
    (folder / "model.safetensors").unlink()
    assert [f["check"] for f in audit(folder / "config.json")] == ["not-checked", "unmatched-entry"]


def test_groups_that_the_ranks_would_cut():
    model = small_moe("gptq")
    found = errors(model, "--tp", 2)
    assert found.keys() == {name for name in model.sizes if re.search(r"experts.*down_proj", name)}
    assert all(figure in found[f"{EXPERTS}.0.down_proj"] for figure in ["[1024, 704]", "128"])
    assert audit(model, "--tp", 2, "--ep", 2) == []

    folder = model.save()
    (folder / "model.safetensors").unlink()
    assert errors(folder, "--tp", 2) == found


def test_heads_and_experts_that_do_not_divide():
    model = small_moe("quark")
    assert any("8 attention heads" in f["message"] for f in audit(model, "--tp", 16, status=1))
    assert errors(model, "--ep", 3).keys() == {
        f"model.layers.{n}.mlp.experts" for n in range(1, 12)
    }
    assert "--tp" in quantcheck("audit", "model", "--tp", 0, status=2).stderr


def test_an_index_that_disagrees_with_its_shards():
    model = small_moe()
    folder = model.save(shards=2)
    index = json.loads((folder / "model.safetensors.index.json").read_text())["weight_map"]
    lost = f"{O_PROJ}.weight_scale"
    held = {name: model.tensors[name] for name in index if index[name] == index[lost]}
    write_sparse(folder / index[lost], {**held, "extra.bias": ("F32", [1])})
    assert [(f["severity"], f["module"]) for f in audit(folder)] == [("warning", "extra")]
    del held[lost]
    write_sparse(folder / index[lost], held)
    assert lost in errors(folder, check="index")[O_PROJ]


def test_an_index_alone_is_checked_by_its_names():
    model = small_moe("gptq")
    model.make_float(O_PROJ)
    del model.tensors[f"{Q_PROJ}.scales"]
    folder = model.save(shards=2)
    for shard in folder.glob("*.safetensors"):
        shard.unlink()
    assert errors(folder).keys() == {O_PROJ, Q_PROJ}


@pytest.mark.parametrize(
    ("method", "settings", "word"),
    [
        ("compressed-tensors", {"quant_method": "hqq"}, "hqq"),
        ("compressed-tensors", {"format": "marlin-24"}, "format"),
        ("compressed-tensors", {"config_groups": {"W3A3": ["Linear"]}}, "W3A3"),
        (
            "compressed-tensors",
            {"config_groups": {"group_0": {"targets": ["Expert"], "weights": INT4}}},
            "Expert",
        ),
        ("compressed-tensors", {"transform_config": {"config_groups": {}}}, "transform_config"),
        ("compressed-tensors", {"sparsity_config": {"format": "sparse-bitmask"}}, "sparsity"),
        ("modelopt", {"quant_algo": "NVFP3"}, "format"),
        ("fp8", {"fmt": "e5m2"}, "format"),
        ("fp8", {"expert_dtype": "fp6"}, "fp6"),
    ],
)
def test_what_is_not_known_is_no_pass(method, settings, word):
    model = small_moe(method)
    model.settings.update(settings)
    assert word in unchecked(model)
    text = quantcheck("audit", "model", "--headers-only", status=77).stdout
    assert word in text
    assert "Not a pass" in text
    model.remove(O_PROJ)
    assert errors(model).keys() == {O_PROJ}


def test_an_unknown_architecture_with_usual_names_passes_with_a_warning():
    (finding,) = audit(small_moe(model_type="novel"))
    assert "novel" in finding["message"]


@pytest.mark.parametrize("content", [{}, [1], {"name": "app", "version": "1.0"}])
def test_json_that_is_no_config_is_no_pass(content):
    Path("package.json").write_text(json.dumps(content))
    assert "no model's config" in unchecked("package.json")


@pytest.mark.parametrize("shards", [1, 2])
def test_a_folder_without_weights_is_no_pass_but_its_config_may_be(shards):
    folder = small_moe().save(shards=shards)
    for file in folder.glob("*.safetensors"):
        file.unlink()
    assert [finding["check"] for finding in audit(folder)] == ["not-checked"]
    (folder / "pytorch_model.bin").write_text("weights in another format")
    assert "files" in unchecked(folder)
    assert [finding["check"] for finding in audit(folder / "config.json")] == ["not-checked"]


@pytest.mark.parametrize("name", ["model.embed_tokens.weight", "model.layers.1.adapter.codes"])
def test_packed_tensors_that_the_config_does_not_explain_are_no_pass(name):
    model = small_moe("fp8")
    model.parameter(name, 512, 1024, dtype="U8")
    assert "uint8 [512, 1024], which nothing in the config explains" in unchecked(model)


def test_a_split_of_unknown_sizes_is_no_pass():
    model = small_moe("fp8", model_type="novel")
    Path("novel.json").write_text(json.dumps(model.config))
    audit("novel.json", "--tp", 2, "--ep", 2)
    del model.config["num_attention_heads"]
    Path("novel.json").write_text(json.dumps(model.config))
    audit("novel.json")
    assert "--tp" in unchecked("novel.json", "--tp", 2, "--ep", 2)
    del model.config["num_experts"]
    Path("novel.json").write_text(json.dumps(model.config))
    assert "--ep" in unchecked("novel.json", "--ep", 2)

    model = small_moe("fp8")
    del model.config["hidden_size"]
    Path("sizeless.json").write_text(json.dumps(model.config))
    assert "down_proj" in unchecked("sizeless.json", "--tp", 2)


@pytest.mark.parametrize(
    ("entry", "status"),
    [(r".*\.1\.self_attn", 0), (r"x|model.layers.(1).self_attn", 0), ("*.1.self_attn.*", 1)],
)
def test_an_fp8_pattern_is_a_regex_to_one_reader_and_a_name_to_others(entry, status):
    model = small_moe("fp8")
    names = model.make_float("model.layers.1.self_attn")
    exclude(model, entry)
    (finding,) = audit(model, status=status)
    assert (finding["check"], finding["module"]) == ("unportable-entry", entry)
    assert set(finding["fix"]["add"]) == set(names)
    model.settings["modules_to_not_convert"] = finding["fix"]["add"]
    assert audit(model) == []


@pytest.mark.parametrize("at_the_top", [False, True])
def test_fp4_experts_in_an_fp8_model(at_the_top):
    model = small_moe("fp8")
    (model.config if at_the_top else model.settings)["expert_dtype"] = "fp4"
    for name, (outputs, inputs) in model.sizes.items():
        if ".experts." in name:
            model.parameter(f"{name}.weight", outputs, inputs // 2, dtype="I8")
            model.parameter(f"{name}.weight_scale_inv", outputs, inputs // 32, dtype="F32")
    assert audit(model) == []
    assert audit(model, "--tp", 2) == []
    assert "the 32 that share" in errors(model, "--tp", 8)[f"{EXPERTS}.0.down_proj"]
    model.parameter(f"{EXPERTS}.0.up_proj.weight_scale_inv", 11, 8, dtype="F32")
    del model.tensors[f"{EXPERTS}.1.up_proj.weight_scale_inv"]
    assert errors(model).keys() == {f"{EXPERTS}.0.up_proj", f"{EXPERTS}.1.up_proj"}


def test_many_findings_with_one_cause_are_one():
    model = small_moe()
    model.make_float(EXPERTS)
    text = quantcheck("audit", model.save(), "--headers-only", status=1).stdout
    assert text.count("error [not-excluded]") == 1
    assert "And 11 more in model.layers.*.mlp.experts.*.down_proj, " in text
    assert text.endswith("1 error, 0 warnings\n")

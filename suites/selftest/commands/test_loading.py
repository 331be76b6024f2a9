"""The loading suite: its coverage, the reports' own figures, the guards, and other engines."""

import json
from pathlib import Path

import pytest
from support import failures, quantcheck, quantcheck_json, witness_case

MAPPING = "wna16-fused-mapping-dropped"
ALLOWLIST = "wna16-platform-not-allowed"
FUSED_NAME = "quark-fused-name-exclude"
PER_EXPERT = "quark-per-expert-exclude"
FALLBACK = "wna16-fallback-wrong-layout"
BIAS = "gptq-moe-always-claims-bias"


def each(option, values):
    return [word for value in values for word in (option, value)]


def replay_witness(bug, prop, mutants, status):
    Path("case.json").write_text(json.dumps(witness_case(bug, prop)))
    return quantcheck_json("replay", "case.json", *each("--mutant", mutants), status=status)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    saved = tmp_path_factory.mktemp("failures")
    return quantcheck_json("run", "--suite", "loading", "--seed", 2, "--save", saved)


def test_every_layout_and_shape_is_covered_and_passes(report):
    assert report["skipped"] == 0
    edges = {prop["id"]: prop["edges"] for prop in report["properties"]}
    pairs = {
        tuple(edge.split("/"))
        for prop in ("loading.plain_lists", "loading.exclusion", "loading.partial")
        for edge in edges[prop]
        if "/" in edge and " with " not in edge
    }
    layouts = {row["id"] for row in quantcheck_json("list", "layouts")} - {"float"}
    layouts = {layout for layout in layouts if not layout.startswith(("gguf", "unpacked"))}
    shapes = {row["id"] for row in quantcheck_json("list", "exclude-shapes")}
    assert {layout for layout, _ in pairs} == layouts
    assert {shape for _, shape in pairs} == shapes
    for layout in layouts:
        for shape in shapes - {shape for other, shape in pairs if other == layout}:
            options = ["--layout", layout, "--exclude", shape, "--out", "model"]
            assert "cannot hold" in quantcheck("generate", *options, status=2).stderr


@pytest.mark.parametrize(
    ("bug", "prop", "figures"),
    [
        (FUSED_NAME, "loading.linear", ["attn.qkv_proj", "[128, 512]", "[128, 1024]"]),
        (PER_EXPERT, "loading.experts", ["down_proj", ", 128]", ", 256]"]),
        (FALLBACK, "loading.fallback", ["K=704 on a rank", "group 128", "the weights are"]),
        (BIAS, "loading.dispatch", ["triton is refused", "bias"]),
    ],
)
def test_failures_show_the_reports_figures(bug, prop, figures):
    message = replay_witness(bug, prop, [bug], status=1)["message"]
    for figure in figures:
        assert figure in message


def test_allowlist_and_mapping_fixes_are_both_needed():
    both = replay_witness(MAPPING, "loading.linear", [MAPPING, ALLOWLIST], status=1)
    assert both["kind"] == "refused"
    assert "moe_wna16 is not allowed on xpu" in both["message"]
    mapping_only = replay_witness(MAPPING, "loading.linear", [MAPPING], status=1)
    assert mapping_only["kind"] == "error"
    assert "q_proj.weight" in mapping_only["message"]
    replay_witness(MAPPING, "loading.linear", [], status=0)


def test_guards_hold_with_every_bug_on():
    guards = each("--suite", ["loading.plain_lists", "loading.automatic", "loading.partial"])
    bugs = each("--mutant", [MAPPING, ALLOWLIST, FUSED_NAME, PER_EXPERT, FALLBACK, BIAS])
    assert quantcheck_json("run", *guards, *bugs, "--seed", 1)["skipped"] == 0


def test_a_partly_excluded_module_is_named(report):
    (prop,) = (checked for checked in report["properties"] if checked["id"] == "loading.partial")
    assert prop["notes"] == {"refused, naming the module": prop["passed"]}


ENGINE = """
import json
import re
from pathlib import Path

import quantcheck

implementation = quantcheck.Implementation({declarations!r}, tensors="numpy")

@implementation.operation("loading.resolve")
def resolve(call):
    config = json.loads((Path(call["checkpoint"]) / "config.json").read_text())
    config = config["quantization_config"]
    entries = config.get("ignore", config.get("modules_to_not_convert"))
    for line in call["modules"].splitlines():
        module, _, *shards = line.split()
        listed = any({rule} for entry in entries for name in shards[::3])
        call.fact(module, "float" if listed else "quantized")
"""
SEGMENTS = "f'.{entry}.' in f'.{name}.'"


@pytest.fixture
def engine(this_python):
    pytest.importorskip("numpy")

    def run(rule, status, **declarations):
        declared = {f"loading.{key}": value for key, value in declarations.items()}
        Path("engine.py").write_text(ENGINE.format(rule=rule, declarations=declared))
        return quantcheck(
            "run", "--impl", "engine.py", "--suite", "loading", "--seed", 1, "--json", status=status
        )

    return run


def test_an_engine_without_weights_is_held_only_to_what_it_declares(engine):
    shapes = "exact-names fp8:parent-modules fp8:suffixes"
    result = engine(SEGMENTS, 0, layouts="fp8-block awq", exclude_shapes=shapes)
    ran = {prop["id"] for prop in json.loads(result.stdout)["properties"] if prop["passed"]}
    assert ran == {"loading.plain_lists", "loading.exclusion"}


@pytest.mark.parametrize(
    ("rule", "layout", "shape", "words"),
    [
        ("entry in name", "fp8-block", "parent-modules", "layers.10."),
        ("entry in name", "fp8-block", "suffixes", "layers.0.mlp.gate_up_proj would stay float"),
        ("re.search(entry[3:], name)", "compressed-tensors-int4", "patterns", "layers.0."),
        ("re.fullmatch(entry[3:], name)", "compressed-tensors-int4", "patterns", "be quantized"),
        (SEGMENTS, "fp8-block", "some-shards", "partly excluded"),
    ],
)
def test_near_misses_catch_a_careless_matcher(engine, rule, layout, shape, words):
    result = engine(rule, 1, layouts=layout, exclude_shapes=shape, families="qwen3_moe")
    (failure,) = failures(json.loads(result.stdout))
    assert failure["kind"] == "wrong-choice"
    assert words in failure["message"]


@pytest.mark.parametrize(
    "declaration",
    [
        {"exclude_shapes": "glob"},
        {"exclude_shapes": "quarc:globs"},
        {"families": "lama"},
        {"methods": "xpu:wna16"},
        {"dispatch": "mine"},
        {"refuses": "missing-tensor"},
        {"fused_shared_experts": "deepseek"},
    ],
)
def test_a_mistyped_declaration_is_unusable(engine, declaration):
    assert "there is no" in engine(SEGMENTS, 2, **declaration).stderr

"""`run`, `replay` and `list` as commands, and the built-in implementation under the moe suite."""

import json

import pytest
from support import failures, quantcheck, quantcheck_json, witness_case

LAYOUT_BUG = "rdna3-moe-n-first-layout"


@pytest.mark.parametrize(
    "option",
    [
        "moe-variant=narrow-slices",
        "moe-variant=whole-k",
        "moe-variant=separate-sum",
        "moe-variant=rounded-weights",
        "arch=gfx942",
    ],
)
def test_correct_variants_raise_no_alarm(option):
    """The default, split-k on gfx1100, is that of the quick tier."""
    names = "probes exact gain magnitudes state sharding extras gate_up activation down reduce"
    suites = [f"--suite=moe.{name}" for name in names.split()]
    report = quantcheck_json("run", *suites, "--set", option, "--seed", 2)
    assert report["passed"] > 150
    assert (report["failed"], report["skipped"]) == (0, 0)


def test_a_run_that_misses_a_declared_edge_fails():
    options = ["run", "--suite", "moe.whole_path", "--cases", 2, "--seed", 1]
    (checked,) = quantcheck_json(*options, status=1)["properties"]
    assert (checked["passed"], checked["failed"]) == (2, 0)
    assert checked["missed_edges"] == [
        name for name, count in checked["edges"].items() if not count
    ]
    assert "no case was in these edge classes" in quantcheck(*options, status=1).stdout


def test_a_seed_repeats_a_run():
    options = ["run", "--suite", "moe.reduce"]
    first = quantcheck_json(*options, seed="fresh")
    assert quantcheck_json(*options, "--seed", first["seed"]) == first
    assert quantcheck_json(*options, seed="fresh")["seed"] != first["seed"]


def test_a_whole_path_failure_is_placed_at_its_stage():
    options = ["run", "--suite", "moe.whole_path", "--mutant", LAYOUT_BUG, "--seed", 5]
    (failure,) = failures(quantcheck_json(*options, status=1))
    assert failure["kind"] == "refused"
    assert (failure["stage"]["property"], failure["stage"]["kind"]) == (
        "moe.processing",
        "wrong-layout",
    )
    assert f"quantcheck replay {failure['file']}" in quantcheck(*options, status=1).stdout


def test_a_failure_is_shown_even_if_it_cannot_be_saved(tmp_path):
    (tmp_path / "taken").write_text("a file, not a folder")
    options = ["--suite", "moe.processing", "--mutant", LAYOUT_BUG, "--save", "taken"]
    result = quantcheck("run", *options, status=1)
    assert "FAILED moe.processing" in result.stdout
    assert "not saved" in result.stderr


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda case: case.update(version=99), "version is 99"),
        (lambda case: case.update(format="other"), "format is not quantcheck-case"),
        (lambda case: case.update(property="moe.gone"), "no property 'moe.gone'"),
        (lambda case: case["params"].pop("hidden"), "has no hidden"),
        (lambda case: case["params"].update(tokens=-1), "tokens is -1"),
        (lambda case: case["params"].update(top_k=9), "no such layer can exist"),
    ],
)
def test_a_damaged_case_file_is_named(tmp_path, edit, words):
    case = witness_case(LAYOUT_BUG, "moe.processing")
    edit(case)
    (tmp_path / "edited.json").write_text(json.dumps(case))
    message = quantcheck("replay", "edited.json", status=2).stderr
    assert "edited.json" in message
    assert words in message


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run --suite nope", "no suite 'nope'"),
        ("run --tier fast", "no tier 'fast'"),
        ("run --mutant nope", "no bug 'nope'"),
        ("run --impl nope", "no implementation 'nope'"),
        ("run --impl ./nope.so", "nope.so: is not a file"),
        ("run --set colour=red", "no option 'colour'"),
        ("run --set moe-variant=nope", "no variant 'nope'"),
        ("run --seed many", "--seed"),
        ("run --frobnicate", "--frobnicate"),
        ("repro", "--all"),
        ("replay nope.json", "nope.json: cannot be read"),
        ("list nope", "no list 'nope'"),
    ],
)
def test_unusable_arguments_exit_2(arguments, words):
    assert words in quantcheck(*arguments.split(), status=2).stderr
    assert words in quantcheck_json(*arguments.split(), status=2)["error"]


@pytest.mark.parametrize(
    ("what", "member"),
    [
        ("suites", "moe"),
        ("properties", "moe.probes"),
        ("bugs", LAYOUT_BUG),
        ("layouts", "compressed-tensors-int8"),
        ("impls", "builtin"),
        ("numerics", "default"),
    ],
)
def test_list(what, member):
    listed = json.loads(quantcheck("list", "--json", what).stdout)
    assert member in [entry["id"] for entry in listed]

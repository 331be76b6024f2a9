"""An install tree that was moved is whole, and its tests run as ROCm's runner runs them."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from installed import TESTS, commands_of_manual, entries, install_and_move, reports, run
from support import BUILD, SOURCE, misbehaving, plugin, quantcheck_json

TIERS = ["quick", "standard", "comprehensive", "full"]
NO_LABEL = ["-LE", "ex_gpu"]
NO_CARD = {"HIP_VISIBLE_DEVICES": "-1", "CUDA_VISIBLE_DEVICES": "-1"}
# One for each of seven shards.
CHEAP = ["moe.reduce", "moe.activation", "moe.route", "fp8.packed_scales", "fp8.native_type"]
CHEAP += ["kquant.dispatch", "kquant.admission"]
TIMEOUTS = "execution_settings:\n  category_timeouts:\n"
KEPT_OFF = 'exclude_gpu:\n  exclude_gpu_gfx11X:\n    test_patterns: "*"\n'


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    return install_and_move(tmp_path_factory.mktemp("install"))


@pytest.fixture
def tests(tree):
    """The tests' folder, put back afterwards as it was installed."""
    original = shutil.copytree(tree / TESTS, "original")
    yield tree / TESTS
    shutil.rmtree(tree / TESTS)
    shutil.copytree(original, tree / TESTS)


@pytest.fixture(scope="module")
def family(tree):
    """The label that a runner would match, such as ex_gpu_gfx110X."""
    labels = run("ctest", "--test-dir", tree / TESTS, "--print-labels")
    return re.search(r"ex_gpu_gfx\w+X", labels)[0]


def select(tests, patterns, tier="quick", more=""):
    items = "".join(f'      - "{pattern}"\n' for pattern in patterns)
    text = f"test_categories:\n  {tier}:\n    test_patterns:\n{items}{more}"
    (tests / "test_categories.yaml").write_text(text)


def as_rocm_runs_it(tests, labels, shard=1, shards=1, env=None):
    """Gives the reports that the run left."""
    shutil.rmtree(tests / "quantcheck-reports", ignore_errors=True)
    options = ["--output-on-failure", "--parallel", 1, "--timeout", 7200, "--test-dir", tests, "-V"]
    variables = {"GTEST_SHARD_INDEX": str(shard - 1), "GTEST_TOTAL_SHARDS": str(shards)}
    stride = ["--tests-information", f"{shard},,{shards}"]
    printed = run("ctest", *labels, *options, *stride, env=NO_CARD | variables | (env or {}))
    left = reports(tests)
    assert all(f"seed {report['seed']}\n" in printed for report in left.values())
    return left


def needs_rocm(tree):
    if not (tree / "lib/quantcheck/builtin-rocm.so").exists():
        pytest.skip("built without QUANTCHECK_ROCM")


def test_the_tree_is_whole(tree):
    def files(folder, pattern):
        return {file.relative_to(folder) for file in folder.rglob(pattern)}

    for installed, origin, pattern in [
        ("lib/quantcheck", BUILD / "lib/quantcheck", "*.so"),
        ("lib/quantcheck/python", SOURCE / "kernels-under-test/adapters/python", "*.py"),
        ("share/quantcheck/bugs", SOURCE / "golden/bugs", "*"),
        ("share/quantcheck/expected", SOURCE / "golden/expected", "*"),
        ("share/quantcheck/examples", SOURCE / "docs/examples", "*.py"),
    ]:
        assert files(tree / installed, pattern) == files(origin, pattern) != set()
    headers = [SOURCE / "kernels-under-test/api", SOURCE / "suites/tools/gtest"]
    assert files(tree / "include", "*.h*") == {
        file for folder in headers for file in files(folder, "*.h*")
    }
    run(tree / "bin/quantcheck", "repro", "rdna3-moe-n-first-layout")
    if (tree / "lib/quantcheck/ggml.so").exists():
        run(
            tree / "bin/quantcheck",
            "run",
            "--impl",
            "ggml",
            "--suite",
            "kquant.probes",
            "--seed",
            1,
        )


def test_nothing_points_back(tree):
    assert not [file for file in tree.rglob("*") if file.is_symlink()]
    for file in tree.rglob("*.cmake"):
        assert not any(
            str(path) in file.read_text() for path in (SOURCE, BUILD, tree.parent / "first")
        )


def test_no_library_is_sought_in_the_current_folder(tree):
    for prefix in (tree, BUILD):
        for program in ("bin/quantcheck", "lib/quantcheck/worker", "lib/quantcheck/builtin.so"):
            paths = re.search(r"R(?:UN)?PATH.*\[(.*)\]", run("readelf", "-d", prefix / program))[1]
            assert paths.startswith("$ORIGIN") and all(paths.split(":"))


def test_the_projects_own_tests_do_not_include_the_tiers():
    # In a folder of its own, so as not to write over the log of the ctest that runs this.
    Path("CTestTestfile.cmake").write_text(f'subdirs("{BUILD}")')
    assert not entries(".", "-L", "^full$")


def test_the_quick_entries_are_the_quick_tier(tests):
    """A property that needs a checkpoint would exit 2, and one left out would go unchecked."""
    # This plug-in offers little, so the run is short.
    run_all = quantcheck_json(*misbehaving("none", "--seed", 1))
    ids = {checked["id"] for checked in run_all["properties"]}
    names = entries(tests, "-L", "^quick$", "-R", "^builtin_", *NO_LABEL)
    assert set(names) == {f"builtin_quick_{id}" for id in ids}


def test_each_tier_includes_those_below(tests):
    found = entries(tests, "-R", r"^builtin_.*_(moe\.reduce|large\.moe)$")
    for rank, tier in enumerate(TIERS):
        entry = found[f"builtin_{tier}_moe.reduce"]
        assert sorted(entry["LABELS"]) == sorted(TIERS[rank:])
        assert "SKIP_RETURN_CODE" not in entry
        assert (f"builtin_{tier}_large.moe" in found) == (rank >= 2)
    assert found["builtin_quick_moe.reduce"]["TIMEOUT"] == 300


def test_a_runner_with_a_card_keeps_the_entries_for_the_cpu(tests, family):
    without = entries(tests, "-R", "^builtin_", *NO_LABEL)
    labelled = entries(tests, "-R", "^builtin_", "-L", f"^{family}$")
    assert sorted(labelled) == sorted(f"{name}_ex_gpu" for name in without) != []


@pytest.mark.parametrize("labelled", [False, True])
def test_the_cases_are_the_same_over_1_3_and_7_shards(tests, family, labelled):
    select(tests, CHEAP)
    labels = [
        "-R",
        "^builtin_",
        "-L",
        "^quick$",
        *(["-L", f"^{family}$"] if labelled else NO_LABEL),
    ]

    def union(shards):
        parts = [as_rocm_runs_it(tests, labels, shard + 1, shards) for shard in range(shards)]
        return sorted((entry for part in parts for entry in part.items()), key=lambda e: e[0])

    whole = union(1)
    properties = [checked for _, report in whole for checked in report["properties"]]
    assert sorted(checked["id"] for checked in properties) == sorted(CHEAP)
    assert all(checked["passed"] == checked["planned"] > 0 for checked in properties)
    assert union(3) == union(7) == whole


def test_an_edge_class_that_was_never_hit_fails_its_entry(tests):
    select(tests, ["moe.activation"], more="    extra_args:\n      - --cases\n      - 2\n")
    printed = run("ctest", "--test-dir", tests, *NO_LABEL, "--output-on-failure", status=8)
    assert "no case was in these edge classes" in printed


@pytest.mark.parametrize(
    ("tier", "variable", "expected"),
    [
        ("standard", None, 1),
        ("comprehensive", None, None),
        ("comprehensive", "7", 7),
        ("quick", "fresh", None),
    ],
)
def test_only_nightly_seeds_are_fresh(tests, tier, variable, expected):
    select(tests, ["fp8.native_type"], tier)
    env = variable and {"QUANTCHECK_SEED": variable}
    runs = [as_rocm_runs_it(tests, ["-R", "^builtin_", *NO_LABEL], env=env) for _ in range(2)]
    first, second = (left[f"builtin_{tier}_fp8.native_type"] for left in runs)
    assert first["tier"] == tier
    assert first["seed"] != second["seed"] if expected is None else first["seed"] == expected


def test_the_manuals_commands_pass(tree, tests):
    # The second command is for a machine with a card.
    select(tests, ["moe.reduce"], more='    allow_skip: "*"\n')
    Path("dist").symlink_to(tree)
    for command in commands_of_manual(TESTS):
        run("sh", "-c", command, env=NO_CARD)
    assert "builtin_quick_moe.reduce" in reports(tests)


@pytest.mark.parametrize(
    ("patterns", "more", "words"),
    [
        (["moe.*"], "    exclude_windows:\n", "no such setting"),
        (["moe.*"], '    exclude: ["moe.reduce"]\n', "this is not"),
        (["moe"], "", "selects no property"),
        (["moe.*"], '  smoke:\n    test_patterns: "*"\n', "not one of the tiers"),
        (["moe.reduce", "moe.ruote"], "", "'moe.ruote' in test_categories.quick.test_patterns"),
        (["moe.reduce", ""], "", "this value is empty"),
        (["moe.reduce"], "    exclude: moe.ruote\n", "'moe.ruote' in"),
        (["moe.reduce"], "    allow_skip: yes\n", "'yes' in"),
        (["moe.reduce"], "    extra_args:\n", "extra_args has no value"),
        (["moe.reduce"], "execution_settings: 300\n", "no such setting"),
        (["moe.reduce"], f"{TIMEOUTS}    quik: 300\n", "no such setting: quik"),
        (["moe.reduce"], f"{TIMEOUTS}    quick: soon\n", "'soon' is no number"),
        (["moe.reduce"], f"{KEPT_OFF}    labels: quik\n", "'quik' is not one of the tiers"),
        (["moe.reduce"], KEPT_OFF, "labels has no value"),
    ],
)
def test_a_mistake_in_the_categories_is_an_error(tests, patterns, more, words):
    select(tests, patterns, more=more)
    assert words in " ".join(run("ctest", "--test-dir", tests, status=8).split())


def test_the_shipped_categories_allow_a_skip_where_every_case_may_be_refused(tests):
    (entry,) = entries(tests, "-R", "^builtin_quick_moe.undeclared$").values()
    assert entry["SKIP_RETURN_CODE"] == 77


def test_a_file_with_no_category_is_an_error(tests):
    (tests / "test_categories.yaml").write_text("")
    printed = run("ctest", "--test-dir", tests, status=8)
    assert "test_categories has no value" in " ".join(printed.split())


@pytest.mark.parametrize(("more", "status"), [("", 8), ('    allow_skip: "large.*"\n', 0)])
def test_an_entry_that_checked_nothing_fails_unless_its_category_allows_it(tests, more, status):
    select(tests, ["large.moe"], more=more)
    printed = run("ctest", "--test-dir", tests, *NO_LABEL, "-V", status=status)
    assert "only in the comprehensive and full tiers" in printed


@pytest.mark.parametrize(
    ("entry", "tier", "seed", "words"),
    [
        ("mine", "quick", "", "QUANTCHECK_SEED is ''"),
        ("mine", "quick", "frehs", "QUANTCHECK_SEED is 'frehs'"),
        ("mine", "", "1", "'' is not one of the tiers"),
        ("", "quick", "1", "ENTRY is empty"),
    ],
)
def test_a_slip_stops_an_entry(tree, entry, tier, seed, words):
    command = [tree / "lib/quantcheck/run-entry", entry, tier, "--suite", "moe.reduce"]
    assert words in run(*command, status=2, env={"QUANTCHECK_SEED": seed})


@pytest.mark.parametrize(
    ("arguments", "variables", "words"),
    [
        *(
            (["seed"], {name: ""}, f"{name} is empty")
            for name in ("PRESET", "IMPL", "TIER", "SEED")
        ),
        (["seed"], {"SEED": "frehs"}, "'frehs'"),
        (["seed", "7"], {}, "'seed 7' is not one of the steps"),
        (["shard", "/4"], {}, "'shard /4' is not one of the steps"),
    ],
)
def test_a_slip_stops_a_step_of_a_pipeline(arguments, variables, words):
    assert words in run(SOURCE / "ci/pipelines/step", *arguments, status=2, env=variables)


def test_a_property_is_kept_off_a_family_of_cards(tree, tests, family):
    needs_rocm(tree)
    key = family.replace("ex_gpu", "exclude_gpu")
    exclusion = f'exclude_gpu:\n  {key}:\n    test_patterns:\n      - "*.red*"\n    labels: quick\n'
    select(tests, ["moe.reduce", "moe.route"], more=exclusion)
    found = entries(tests, "-R", "rocm", "-L", f"^{family}$")
    assert list(found) == ["builtin-rocm_quick_moe.route_ex_gpu"]
    assert not entries(tests, "-R", "rocm", *NO_LABEL)


@pytest.mark.parametrize("card", [False, True])
def test_the_resource_spec_has_a_slot_in_which_to_run_or_fail(tree, tests, family, card):
    needs_rocm(tree)
    mock = {"LD_PRELOAD": str(plugin("mock_hip")), "MOCK_CARD": "gfx1100"} if card else NO_CARD
    printed = run(tests / "generate_resource_spec", tests / "resources.json", env=mock)
    assert ("no AMD GPU" in printed) != card
    assert json.loads((tests / "resources.json").read_text())["local"] == [{"gpus": [{"id": "0"}]}]

    select(tests, ["moe.reduce"])
    options = ["-R", "rocm", "-L", f"^{family}$", "--resource-spec-file", "resources.json"]
    printed = run("ctest", "--test-dir", tests, *options, "-V", status=8, env=NO_CARD)
    assert "no AMD GPU was found" in printed


def test_the_debian_package_names_its_libraries_and_runs():
    if not (shutil.which("dpkg-shlibdeps") and shutil.which("file")):
        pytest.skip("dpkg-dev or file is absent")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", Path.cwd())
    (package,) = Path().glob("quantcheck_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends")
    assert all(name in depends for name in ("libboost-context", "libfmt", "libpcre2", "libstdc++"))
    assert "hip" not in depends
    run("dpkg-deb", "--extract", package, "root")
    assert sorted(os.listdir("root/usr/bin")) == ["quantcheck", "quantcheck-gtest"]
    run("root/usr/bin/quantcheck", "run", "--suite", "moe.reduce", "--seed", 1)

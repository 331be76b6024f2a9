"""Other people's CMake projects: with the installed package, and with FetchContent."""

import json
import re
import shutil
from pathlib import Path

import pytest
from installed import MANUAL, commands_of_manual, entries, install_and_move, reports, run
from support import SOURCE

EXAMPLE = (SOURCE / "docs/examples/CMakeLists.txt").read_text()
TAKE_VALUES = ["IMPL", "SUITES", "TIERS", "ARGS", "ARCHITECTURES", "LABELS", "TIMEOUT"]
SHOWS_ITS_CARD = """
import os, quantcheck
cards = "{HIP_VISIBLE_DEVICES} and {CUDA_VISIBLE_DEVICES}".format(**os.environ)
raise quantcheck.Unavailable(cards)
"""


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    return install_and_move(tmp_path_factory.mktemp("install"))


def configure(tree, call, status=0):
    """A project with no compiler, which takes no time to configure."""
    head = "cmake_minimum_required(VERSION 3.25)\nproject(mine NONE)\nenable_testing()\n"
    Path("CMakeLists.txt").write_text(f"{head}find_package(quantcheck REQUIRED)\n{call}\n")
    return run("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={tree}", status=status)


def test_the_example_passes_with_a_right_kernel_and_fails_with_a_wrong_one(tree):
    assert len(EXAMPLE.splitlines()) < 15 and EXAMPLE in MANUAL
    kernel = Path(shutil.copytree(SOURCE / "docs/examples", "docs/examples"), "w4a16_moe.c")
    Path("dist").symlink_to(tree)
    cmake, build, ctest = commands_of_manual("build-example")
    run("sh", "-c", f"{cmake} -DCMAKE_C_FLAGS=-O2 && {build} && {ctest}")
    ((name, report),) = reports("build-example").items()
    assert (name, report["verdict"]) == ("my_moe_quick_moe", "passed")

    kernel.write_text(kernel.read_text().replace("(code - 8)", "(code - 7)"))
    lists = kernel.with_name("CMakeLists.txt")
    lists.write_text(EXAMPLE.replace("SUITES moe", "SUITES moe.whole_path"))
    assert "zero points are one too low" in run("sh", "-c", f"{build} && {ctest}", status=8)


def test_the_headers_are_found_when_lib_is_a_link(tree):
    Path("lib").symlink_to(tree / "lib")
    call = "get_target_property(at quantcheck::api INTERFACE_INCLUDE_DIRECTORIES)\nmessage(${at})"
    assert f"{tree}/include\n" in configure(Path.cwd(), call)


def test_entries_are_named_and_labelled(tree):
    calls = """
        quantcheck_add_tests(all IMPL builtin LABELS mine TIMEOUT 9)
        quantcheck_add_tests(card IMPL builtin SUITES moe TIERS full
          GPU ARCHITECTURES gfx90a:xnack-)
        quantcheck_add_tests(cpu IMPL builtin SUITES fp8 TIERS full ARCHITECTURES gfx1151)"""
    configure(tree, calls)
    found = entries("out")
    assert {name: set(entry["LABELS"]) for name, entry in found.items()} == {
        "all_quick_suite": {"quick", "standard", "comprehensive", "full", "mine"},
        "card_full_moe_ex_gpu": {"full", "ex_gpu_gfx90a", "ex_gpu_gfx90X"},
        "cpu_full_fp8": {"full"},
        "cpu_full_fp8_ex_gpu": {"full", "ex_gpu_gfx1151", "ex_gpu_gfx115X", "ex_gpu_gfx11X"},
    }
    assert [name for name in found if "RESOURCE_GROUPS" in found[name]] == ["card_full_moe_ex_gpu"]
    assert found["all_quick_suite"]["TIMEOUT"] == 9


@pytest.mark.usefixtures("this_python")
@pytest.mark.parametrize(("visible", "card"), [("", "1"), ("4,6", "6"), ("4", "-1")])
def test_an_entry_sees_only_the_card_that_ctest_gave_it(tree, visible, card):
    Path("mine.py").write_text(SHOWS_ITS_CARD)
    configure(tree, "quantcheck_add_tests(mine IMPL mine.py GPU ALLOW_SKIP)")
    spec = {"version": {"major": 1, "minor": 0}, "local": [{"gpus": [{"id": "1"}]}]}
    Path("out/spec.json").write_text(json.dumps(spec))
    variables = {"HIP_VISIBLE_DEVICES": visible, "CUDA_VISIBLE_DEVICES": ""}
    printed = run(
        "ctest", "--test-dir", "out", "-V", "--resource-spec-file", "spec.json", env=variables
    )
    assert f" {card} and {card}\n" in printed and "(Skipped)" in printed


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("absent", "IMPL is needed"),
        ("mine IMPL builtin TIERS smoke", "'smoke' is not one of the tiers"),
        ("mine IMPL builtin ARCHITECTURES sm_90", "'sm_90' is no architecture"),
        ("mine SUITE moe", "unknown arguments: SUITE"),
        ("mine IMPL builtin SUITES moe TIER full", "unknown arguments: TIER"),
        ("mine IMPL builtin LABELS ours TIMOUT 9", "unknown arguments: TIMOUT"),
        ("mine IMPL builtin IMPL ggml", "IMPL is given twice"),
        ("mine IMPL builtin TIMEOUT 9s", "'9s' is no number"),
        ("mine IMPL builtin TIERS OFF", "'OFF' is not one of the tiers"),
        ('"" IMPL builtin', "NAME is empty"),
        ("${unset} GPU IMPL builtin", "NAME is empty or missing"),
        ('mine IMPL builtin SUITES moe ""', "a value after SUITES is empty"),
        *((f'mine {word} "" GPU', f"a value after {word} is empty") for word in TAKE_VALUES),
        *((f"mine {word} ${{unset}} GPU", f"no value after {word}") for word in TAKE_VALUES),
    ],
)
def test_a_mistake_stops_the_configuration(tree, arguments, words):
    assert words in " ".join(configure(tree, f"quantcheck_add_tests({arguments})", 1).split())


@pytest.mark.usefixtures("this_python")
@pytest.mark.parametrize(("keywords", "status"), [("GPU", 8), ("", 8), ("GPU ALLOW_SKIP", 0)])
def test_an_entry_that_checked_nothing_fails_unless_a_skip_is_allowed(tree, keywords, status):
    Path("mine.py").write_text("import quantcheck\nraise quantcheck.Unavailable('no card here')")
    configure(tree, f"quantcheck_add_tests(mine IMPL mine.py {keywords})")
    printed = run("ctest", "--test-dir", "out", "-V", status=status)
    assert "no card here" in printed and ("(Skipped)" in printed) == (status == 0)


@pytest.mark.parametrize(("version", "status"), [("3.3.9", 1), ("3.4.0", 0), ("5.0.1", 0)])
def test_the_build_takes_eigen_from_3_4_on(version, status):
    """Eigen's version files accept only a request within their own major version."""
    Path("Eigen3Config.cmake").touch()
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(mine CXX)
        include(CMakePackageConfigHelpers)
        write_basic_package_version_file({Path.cwd()}/Eigen3ConfigVersion.cmake
          VERSION {version} COMPATIBILITY SameMajorVersion)
        include({SOURCE}/ci/cmake/Dependencies.cmake)
        message("took ${{Eigen3_VERSION}}")""")
    printed = run("cmake", "-B", "out", f"-DEigen3_DIR={Path.cwd()}", status=status)
    assert ("needs Eigen 3.4" if status else f"took {version}") in printed


def test_a_parent_project_and_quantcheck_keep_apart():
    """It is only configured: building it takes as long as building quantcheck."""
    fetch = re.search(r"```cmake\n(include\(FetchContent.*?)```", MANUAL, re.DOTALL)[1]
    habits = """
        list(APPEND CMAKE_MODULE_PATH ${CMAKE_SOURCE_DIR})
        add_compile_options(-DPARENTS)
        set(CMAKE_CXX_FLAGS -ffast-math)
    """
    for module in ("Dependencies", "Targets"):
        Path(f"{module}.cmake").write_text("message(FATAL_ERROR shadowed)")
    Path("CMakeLists.txt").write_text(re.sub("find_package.*", habits + fetch, EXAMPLE))
    shutil.copy(SOURCE / "docs/examples/w4a16_moe.c", ".")
    source = [f"-DQUANTCHECK_URL={SOURCE}", f"-DFETCHCONTENT_SOURCE_DIR_QUANTCHECK={SOURCE}"]
    run("cmake", "-B", "out", "-G", "Ninja", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", *source)

    compiled = json.loads(Path("out/compile_commands.json").read_text())
    flags = {Path(each["file"]).name: set(each["command"].split()) for each in compiled}
    theirs, ours = flags["w4a16_moe.c"], flags["estimate.cpp"]
    assert {flag for flag in theirs if re.match("-[WOf]|-std|-DP", flag)} == {"-fPIC", "-DPARENTS"}
    assert {"-O2", "-ffp-contract=off"} <= ours and not {"-ffast-math", "-DPARENTS"} & ours
    assert list(entries("out")) == ["my_moe_quick_moe", "my_moe_standard_moe"]
    run("cmake", "--install", "out", "--prefix", "dist")
    assert not Path("dist").exists()

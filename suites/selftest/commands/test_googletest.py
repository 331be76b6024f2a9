"""The properties as GoogleTest tests: in quantcheck-gtest, and in a user's own program."""

import json
import re
import shlex
from pathlib import Path

import pytest
from installed import MANUAL, install_and_move, run
from support import BUILD, SOURCE, plugin, quantcheck, quantcheck_json

PROGRAM = BUILD / "bin/quantcheck-gtest"
BUG = "stale-output-hides-partial-write"
CHEAP = ["--suite", "moe.reduce", "--suite=moe.activation", "--seed", 1]
# It offers operations of moe alone.
PARTIAL = ["--impl", plugin("misbehaving"), "--set", "fault=none", "--seed", 1]


def started(printed):
    return re.findall(r"(?m)^\[ RUN +\] (\S+)", printed)


def shard(index, count):
    return {"GTEST_SHARD_INDEX": str(index), "GTEST_TOTAL_SHARDS": str(count)}


def results(*options, status):
    run(PROGRAM, *options, "--gtest_output=json:out.json", status=status)
    suites = json.loads(Path("out.json").read_text())["testsuites"]
    return {
        f"{suite['name']}.{test['name']}": test for suite in suites for test in suite["testsuite"]
    }


@pytest.mark.parametrize("options", [[], ["--tier", "full"], ["--suite", "kquant"]])
def test_the_tests_are_the_properties_that_run_would_run(options):
    report = quantcheck_json("run", *options, "--cases", 1, "--shard", "1/9999", status=(0, 77))
    assert list(results(*options, "--gtest_list_tests", status=0)) == [
        checked["id"] for checked in report["properties"]
    ]


def test_a_failure_shows_a_replay_line_that_fails():
    tests = results(*CHEAP, "--mutant", BUG, "--gtest_filter=*.reduce", status=1)
    assert list(tests) == ["moe.reduce"]
    message = tests["moe.reduce"]["failures"][0]["failure"]
    assert "FAILED moe.reduce" in message
    quantcheck(*shlex.split(re.search(r"quantcheck (replay .*)", message)[1]), status=1)


def test_shards_share_out_the_tests_and_an_empty_one_passes():
    shards = [started(run(PROGRAM, *CHEAP, env=shard(index, 3))) for index in range(3)]
    assert sorted(shards) == [[], ["moe.activation"], ["moe.reduce"]]


def test_what_is_not_offered_is_skipped_with_the_reason():
    printed = run(PROGRAM, *PARTIAL, "--gtest_filter=moe.activation:kquant.matmul")
    assert "[       OK ] moe.activation" in printed
    assert re.search(r"(?s)skipped +[^\n]*kquant\.matmul.*SKIPPED \] kquant\.matmul", printed)


@pytest.mark.parametrize(
    ("options", "env", "words"),
    [
        (["--gtest_filter=moe.wholepath"], {}, "matches no test"),
        (["--gtest_filter=moe.wholepath"], shard(1, 2), "matches no test"),
        (["--gtest_filter=moe.*-*"], {}, "matches no test"),
        (["--gtest_filter="], {}, "matches no test"),
        (["--gtest_filter=kquant.*"], {}, "every test of quantcheck was skipped"),
        (["--gtest_filter=kquant.*"], shard(1, 2), "every test of quantcheck was skipped"),
        (["--suite", "moe.activation", "--suite", "kquant"], {}, "of kquant was skipped"),
    ],
)
def test_a_run_that_checked_nothing_fails(options, env, words):
    assert words in run(PROGRAM, *PARTIAL, *options, env=env, status=1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--teir", "full"], "did you mean --tier?"),
        (["--suite", "meo"], "did you mean moe?"),
        (["--seed", ""], "--seed"),
        (["--gtest_filtr=moe.*"], "--gtest_filtr"),
        (["--gtest_repeat=0"], "would check nothing"),
        (["--seed", 1, "--shard", "1/2"], "--shard does not apply"),
        (["--json"], "--json does not apply"),
        (["-h"], "-h"),
    ],
)
def test_a_slip_in_an_option_runs_nothing(options, words):
    printed = run(PROGRAM, *options, status=2)
    assert words in printed and not started(printed)


def test_an_implementation_that_cannot_start_fails_its_tests():
    assert "is not a file" in run(PROGRAM, *CHEAP, "--impl", "./absent.so", status=1)


def write_project(package=None):
    lists, source = re.search(
        r"(?s)```cmake\n(find_package\(GTest.*?)```\n\n```cpp\n(.*?)```", MANUAL
    ).groups()
    if package:
        lists = re.sub(r"find_package\(quantcheck.*", package, lists)
    head = "cmake_minimum_required(VERSION 3.25)\nproject(mine CXX)\n"
    Path("CMakeLists.txt").write_text(head + lists)
    Path("my_tests.cpp").write_text(source + "TEST(Mine, Passes) { EXPECT_EQ(1 + 1, 2); }\n")


def test_the_manuals_program_finds_an_installed_tree_from_anywhere(tmp_path):
    tree = install_and_move(tmp_path)
    write_project()
    strict = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"
    run("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={tree}", "-DCMAKE_CXX_STANDARD=17", strict)
    run("cmake", "--build", "out")
    mine = Path("out/my_tests").rename(tmp_path / "elsewhere")
    for program in (mine, tree / "bin/quantcheck-gtest"):
        options = ["--gtest_filter=moe.reduce", "--seed", 1]
        assert "[       OK ] moe.reduce" in run(program, *options)
        assert "FAILED moe.reduce" in run(program, *options, "--mutant", BUG, status=1)
    assert started(run(mine, "--gtest_filter=Mine.*")) == ["Mine.Passes"]


def test_a_parent_project_builds_the_command_for_its_tests():
    """It is only planned: building it takes as long as building quantcheck."""
    write_project(f"add_subdirectory({SOURCE} quantcheck EXCLUDE_FROM_ALL)")
    run("cmake", "-B", "out", "-G", "Ninja")
    commands = run("ninja", "-C", "out", "-t", "commands", "my_tests").splitlines()
    (theirs,) = [line for line in commands if line.endswith("/my_tests.cpp")]
    assert "out/quantcheck/bin/quantcheck" in theirs and "eigen" not in theirs
    for built in ("bin/quantcheck", "lib/quantcheck/worker", "lib/quantcheck/builtin.so"):
        assert any(f"-o quantcheck/{built} " in line for line in commands)

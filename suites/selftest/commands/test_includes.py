"""The lint that keeps the folders in layers."""

import sys
from pathlib import Path

import pytest
from installed import run
from support import SOURCE

LINT = (sys.executable, SOURCE / "ci/includes.py")


def write(file, text=""):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(text)


def test_the_project_keeps_its_layers():
    assert run(*LINT) == ""


@pytest.mark.parametrize(
    ("folder", "included", "allowed"),
    [
        ("suites/harness/run", "references/base", True),
        ("suites/harness/run", "references/ops", False),
        ("suites/harness/run", "generators/cases", False),
        ("suites/harness/run", "suites/common", False),
        ("suites/moe", "suites/common", True),
        ("suites/moe", "suites/linear", False),
        ("suites/a_new_suite", "suites/moe", False),
        ("suites/common", "suites/moe", False),
        ("suites/tools/audit", "suites/loading", False),
        ("generators/cases", "suites/harness/check", False),
        ("references/ops", "generators/space", False),
        ("references/ops", "kernels-under-test/builtin", False),
        ("kernels-under-test/builtin", "references/base", False),
        ("kernels-under-test/interpreter/hip", "kernels-under-test/runtime", False),
    ],
)
def test_an_include_of_another_layer(folder, included, allowed):
    write(f"{included}/b.hpp")
    upwards = "../" * len(Path(folder).parts)
    for name in (f'"{included}/b.hpp"', f"<{included}/b.hpp>", f'"{upwards}{included}/b.hpp"'):
        write(f"{folder}/a.cpp", f"#include <vector>\n#include {name}\n")
        printed = run(*LINT, ".", status=0 if allowed else 1)
        assert allowed or (f"{folder}/a.cpp:2: " in printed and f"{included}/b.hpp" in printed)


def test_a_loose_file_in_the_harness():
    write("suites/harness/loose.hpp")
    assert "loose.hpp: belongs in one of" in run(*LINT, ".", status=1)


def test_a_tree_with_no_sources_is_no_pass():
    assert "no source files" in run(*LINT, ".", status=1)

"""The manual's commands and the examples of --help work as written, and so do its links."""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from interrupting import interrupted
from manual_commands import (
    FAILING,
    INTERRUPTED,
    NARROWED,
    PAGES,
    PAGES_SET_ASIDE,
    RUNNABLE,
    SET_ASIDE,
    command_names,
    commands_of_page,
    examples_of,
    first_match,
)
from reader_files import write_kernels, write_model_and_tokens, write_project
from scripted import ENVIRONMENT, scripted
from support import BUILD, COMMAND, SOURCE, quantcheck

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(SOURCE)))


@pytest.fixture(scope="module")
def furnished(tmp_path_factory):
    """The root of a built checkout, with a reader's own files in it."""
    folder = tmp_path_factory.mktemp("reader")
    with contextlib.chdir(folder):
        for name in ("docs", "golden", "kernels-under-test"):
            Path(name).symlink_to(SOURCE / name)
        Path("build").symlink_to(BUILD)
        write_model_and_tokens()
        write_kernels()
        scripted("")
        Path("scripted.py").rename("my_moe.py")
        Path("DeepSeek-V3").mkdir()
        for place in (".", "DeepSeek-V3"):
            shutil.copy("model/config.json", place)
    return folder


@pytest.fixture(scope="module")
def follow(furnished, tmp_path_factory):
    """Runs commands in order, in a copy of that folder. One that is given twice runs once."""
    done = set()
    environment = {
        **ENVIRONMENT,
        "PATH": f"{COMMAND.parent}{os.pathsep}{os.environ['PATH']}",
        "XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache")),
        "CMAKE_GENERATOR": "Ninja",
    }

    def run(command):
        assert re.match(RUNNABLE, command), "Set it aside in manual_commands.py, or let it run"
        if words := first_match(INTERRUPTED, command):
            assert "FAILED" not in interrupted(["sh", "-c", f"exec {command}"], words, environment)
            return
        folder = Path.cwd()
        if "--source" in command:
            folder = tmp_path_factory.mktemp("project")
            with contextlib.chdir(folder):
                write_project()
        result = subprocess.run(
            ["sh", "-c", f"{command} {first_match(NARROWED, command) or ''}"],
            cwd=folder,
            env={**os.environ, **environment},
            capture_output=True,
            text=True,
            check=False,
        )
        status = 1 if any(re.search(pattern, command) for pattern in FAILING) else 0
        assert result.returncode == status, f"{command}\n{result.stdout}{result.stderr}"

    def run_all(commands):
        shutil.copytree(furnished, ".", symlinks=True, dirs_exist_ok=True)
        for command in commands:
            if first_match(SET_ASIDE, command):
                assert_its_options_exist(command)
            elif command not in done or "--report" in command or " init" in command:
                run(command)
                done.add(command)

    return run_all


def assert_its_options_exist(command):
    if call := re.search(r"\bquantcheck (\w+)(.*)", command):
        shown = quantcheck(call[1], "--help").stdout
        unquoted = re.sub(r"'[^']*'", "", call[2])
        assert set(re.findall(r" (--[a-z-]+)", unquoted)) <= set(shown.split()), command


@each_page
def test_the_commands_of(page, follow):
    if reason := PAGES_SET_ASIDE.get(str(page.relative_to(SOURCE))):
        pytest.skip(reason)
    follow(commands_of_page(page))


@pytest.mark.parametrize("command", ["", *command_names()])
def test_the_examples_of(command, follow):
    examples = examples_of(*command.split())
    assert examples
    shards = [f"quantcheck run --seed 7 --shard {i}/2 --report shard-{i}" for i in (1, 2)]
    follow((shards if command == "merge" else []) + examples)


def without_code(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


def links_of(page):
    """The file and the anchor of each link within the tree."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", without_code(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in targets]


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", without_code(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_the_links_of(page):
    for file, anchor in links_of(page):
        assert file.exists()
        assert not anchor or anchor in anchors_of(file)


def test_every_page_is_linked_from_an_index():
    indexes = [page for page in PAGES if page.name == "README.md"]
    linked = {file for index in indexes for file, _ in links_of(index)}
    assert set(PAGES[1:]) - linked == set()

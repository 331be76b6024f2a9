"""`bisect`, on histories of a plug-in and of a Python package."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from exported import failing_case
from scripted import ENVIRONMENT, scripted
from support import COMMAND, SOURCE, quantcheck, quantcheck_json

PLUGIN = """
#include <math.h>
#include <quantcheck/plugin.h>

static qc_status activation(qc_call* call) {
  const qc_tensor* output = call->tensor(call, "output");
  const int64_t units = output->shape[1];
  for (int64_t i = 0; i < output->shape[0] * units; ++i) {
    const float* gate = (const float*)call->tensor(call, "input")->data + i + i / units * units;
    ((float*)output->data)[i] = FACTOR * *gate / (1 + expf(-*gate)) * gate[units];
  }
  return QC_OK;
}

qc_status quantcheck_plugin_v1(qc_registry* registry) {
  registry->offer(registry, "moe.activation", activation);
  registry->declare(registry, "dtypes", "float32");
  return QC_OK;
}
"""
BUILD = f"cc -shared -fPIC -I{SOURCE}/kernels-under-test/api kernel.c -lm -o kernel.so"
RIGHT, WRONG = PLUGIN.replace("FACTOR", "1"), PLUGIN.replace("FACTOR", "2")
NOT_BUILDING = PLUGIN
NOT_LOADING = RIGHT.replace("quantcheck_plugin_v1", "misspelled")
CRASHING = RIGHT.replace("  const int64_t units", "  __builtin_trap();\n  const int64_t units")


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", *identity, "-c", "commit.gpgsign=false", "-C", "project", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def history(versions, file="kernel.c"):
    """A commit for each text. Gives their names."""
    Path("project").mkdir()
    git("init")
    Path("project/.gitignore").write_text("*.so\n")
    for number, text in enumerate(versions):
        Path("project", file).write_text(text)
        git("add", ".")
        git("commit", "--allow-empty", "-m", f"Change {number}")
    return git("rev-list", "--reverse", "HEAD").split()


def arguments_for(good, bad, build=BUILD):
    Path("kernel.c").write_text(WRONG)
    subprocess.run(BUILD, shell=True, check=True)
    case = failing_case("run", "--impl", "./kernel.so", "--suite", "moe.activation")
    options = ["--good", good, "--bad", bad, "--build", build]
    return ["bisect", case, "--impl", "./kernel.so@project", *options]


def all_of_project():
    files = [file for file in Path("project").rglob("*") if file.is_file()]
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in files}


def test_a_planted_commit_is_found_among_broken_ones():
    versions = [RIGHT] * 41 + [WRONG] * 23
    for number in (*range(28, 36), 47, 48):
        versions[number] = (NOT_BUILDING, NOT_LOADING, CRASHING)[number % 3]
    commits = history(versions)
    Path("project/kernel.c").write_text("work in progress")
    Path("project/notes").write_text("untracked")
    arguments = arguments_for(commits[0], "HEAD")
    before = all_of_project()

    found = quantcheck_json(*arguments)
    assert (found["commit"], found["change"]) == (commits[41], "broken")
    assert all_of_project() == before
    assert any(step["outcome"] == "skipped" for step in found["steps"])
    assert len(found["steps"]) < 20


@pytest.mark.parametrize(
    ("broken", "reason"),
    [(NOT_BUILDING, "does not build"), (NOT_LOADING, "does not load"), (CRASHING, "another way")],
    ids=["build", "load", "crash"],
)
def test_a_skipped_commit_is_not_blamed(broken, reason):
    commits = history([RIGHT, broken, WRONG])
    found = quantcheck_json(*arguments_for(commits[0], commits[2]), status=77)
    assert (found["commit"], found["candidates"]) == (None, commits[1:])
    assert reason in found["steps"][-1]["reason"]


def test_a_commit_is_not_judged_by_the_library_of_another():
    commits = history([RIGHT, NOT_BUILDING, WRONG])
    quantcheck(*arguments_for(commits[0], commits[2], f"{BUILD} || true"), status=77)


def test_a_fix_is_found_if_the_bad_commit_is_the_earlier():
    commits = history([WRONG] * 3 + [RIGHT] * 4)
    printed = quantcheck(*arguments_for("HEAD", commits[0])).stdout
    assert printed.endswith(f"The first commit that passes is:\n{commits[3]} Change 3\n")


def test_the_ends_are_checked():
    commits = history([RIGHT, RIGHT, WRONG, WRONG, NOT_BUILDING])
    for good, bad, words in [
        (commits[0], commits[1], "must fail at --bad, and it passed"),
        (commits[2], commits[3], "must pass at --good, and it failed"),
        (commits[0], commits[4], "FACTOR"),
        (commits[0], "$(touch ran)", "has no commit $(touch ran)"),
    ]:
        assert words in quantcheck(*arguments_for(good, bad), status=2).stderr
    assert not list(Path().rglob("ran"))


def test_a_python_file_imports_from_each_commit():
    commits = history(["FACTOR = 1", "import absent", "FACTOR = 1", "FACTOR = 2"], "engine.py")
    run = scripted("result *= engine.FACTOR", at_start="import engine")
    run[2] += "@project"
    options = ["--impl", run[2], "--good", commits[0], "--bad", "HEAD"]
    found = quantcheck_json(
        "bisect", failing_case(*run, env=ENVIRONMENT), *options, env=ENVIRONMENT
    )
    assert found["commit"] == commits[3]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_nothing(ending, tmp_path):
    commits = history([RIGHT, WRONG])
    arguments = arguments_for(
        *commits, f"echo $$ >{tmp_path}/new && mv {tmp_path}/new {tmp_path}/pid; exec sleep 600"
    )
    before = all_of_project()
    Path("tmp").mkdir()
    with subprocess.Popen(
        [COMMAND, *arguments], env=os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    ) as process:
        while not Path("pid").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(ending)
    assert process.returncode == -ending
    assert all_of_project() == before
    assert not list(Path("tmp").iterdir())
    status = Path(f"/proc/{Path('pid').read_text().strip()}/status")
    assert not status.exists() or "zombie" in status.read_text()

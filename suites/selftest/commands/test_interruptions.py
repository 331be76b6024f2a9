"""However a run ends, it leaves no process, folder or half-written file, and does not pass."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from scripted import ENVIRONMENT, scripted
from support import COMMAND, SOURCE, failures

# From its fourth call on, a worker has a child and a temporary folder, and never answers.
STUCK = """
    calls.append(tokens)
    if len(calls) > 3 and not Path("released").exists():
        tempfile.mkdtemp()
        subprocess.Popen(["sleep", "600"])
        Path(f"{os.getpid()}-{os.getppid()}.stuck").touch()
        time.sleep(600)
"""
REPORTS = ["junit.xml", "report.html", "report.json"]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def leftovers():
    """Live processes that work in this test's folder or below it, and temporary files.

    Shared memory has no name, and so cannot outlive the processes.
    """
    found = list(Path("tmp").iterdir()) + list(Path().rglob("*.partial-*"))
    for process in Path("/proc").glob("[0-9]*"):
        # A process may end while it is looked at.
        with contextlib.suppress(OSError):
            is_here = (process / "cwd").readlink().is_relative_to(os.getcwd())
            found += [process] if is_here and process.name != str(os.getpid()) else []
    return found


def stuck_workers():
    """Each one's process id, and its job's."""
    return [tuple(map(int, file.stem.split("-"))) for file in Path().glob("*.stuck")]


@pytest.fixture
def start():
    started = []

    def start_until_stuck(arguments, workers):
        Path("tmp").mkdir()
        started.append(
            subprocess.Popen(
                [COMMAND, *map(str, arguments), "--timeout", "500"],
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                env={**os.environ, **ENVIRONMENT, "TMPDIR": str(Path("tmp").resolve())},
                start_new_session=True,
            )
        )
        wait_until(lambda: len(stuck_workers()) == workers)
        assert leftovers()
        return started[-1]

    yield start_until_stuck
    for process in started:
        process.kill()


def stuck_run(jobs, first=""):
    options = ["--cases", 30, "--jobs", jobs, "--report", "out"]
    return [*scripted(first + STUCK, at_start="calls = []"), *options]


def finish(run, status):
    text, errors = run.communicate(timeout=120)
    assert run.returncode == status, text + errors
    assert leftovers() == []
    assert sorted(os.listdir("out")) == REPORTS
    return text, json.loads(Path("out/report.json").read_text())


@pytest.mark.parametrize(
    ("jobs", "send", "number"), [(1, os.killpg, signal.SIGINT), (2, os.kill, signal.SIGTERM)]
)
def test_an_interrupt_leaves_the_summary_and_the_report(start, jobs, send, number):
    run = start(stuck_run(jobs), jobs)
    send(run.pid, number)
    text, report = finish(run, -number)
    assert (report["verdict"], report["error"]) == ("incomplete", f"interrupted by {number.name}")
    assert f"{3 * jobs} passed, 0 failed, {30 - 3 * jobs} skipped; the run is incomplete" in text
    assert "<error " in Path("out/junit.xml").read_text()


def test_an_interrupt_while_the_implementation_starts_leaves_a_report_too(start):
    slow_start = "Path('0-0.stuck').touch(); time.sleep(600)"
    run = start([*scripted("", at_start=slow_start), "--report", "out"], 1)
    run.terminate()
    _, report = finish(run, -signal.SIGTERM)
    assert (report["verdict"], report["properties"]) == ("incomplete", [])


def test_an_interrupt_keeps_a_failure_that_was_being_shrunk(start):
    run = start(stuck_run(1, "    if len(calls) == 2: calls.append(0); 1 / 0"), 1)
    run.terminate()
    _, report = finish(run, -signal.SIGTERM)
    (failure,) = failures(report)
    assert (report["verdict"], failure["runs"]) == ("failed", 1)
    assert Path(failure["file"]).exists()


def test_a_killed_worker_is_a_failure_and_the_run_goes_on(start):
    run = start(stuck_run(1), 1)
    Path("released").touch()
    os.kill(stuck_workers()[0][0], signal.SIGKILL)
    text, report = finish(run, 1)
    assert (report["passed"], report["failed"]) == (29, 1)
    assert "died of signal 9" in text and "flaky: it failed 1 of 5 runs" in text


def test_a_killed_job_is_not_blamed_on_the_implementation(start):
    run = start(stuck_run(2), 2)
    os.kill(stuck_workers()[0][1], signal.SIGKILL)
    _, report = finish(run, 2)
    assert (report["verdict"], report["failed"]) == ("incomplete", 0)
    assert "died of signal 9" in report["error"]


def test_everything_dies_with_the_runner_and_no_older_report_stays(start):
    Path("out").mkdir()
    Path("out/report.json").write_text('{"format": "quantcheck-report", "verdict": "passed"}')
    run = start(stuck_run(2), 2)
    run.kill()
    run.wait()
    wait_until(lambda: not leftovers())
    assert os.listdir("out") == []


def test_an_interrupt_is_no_verdict_in_other_commands(start):
    run = start(["calibrate", *scripted(STUCK, at_start="calls = []")[1:]], 1)
    os.killpg(run.pid, signal.SIGINT)
    text, errors = run.communicate(timeout=120)
    assert run.returncode == -signal.SIGINT
    assert "FAILED" not in text and "interrupted by SIGINT" in errors


each_signal = pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])


def assert_ends_cleanly(run, number):
    run.send_signal(number)
    assert run.wait(timeout=120) == -number
    if number == signal.SIGKILL:
        wait_until(lambda: not leftovers())
    assert leftovers() == []
    assert os.listdir("out") == []


@each_signal
def test_mutate_leaves_nothing(start, number):
    record = json.loads((SOURCE / "golden/bugs/rdna3-moe-n-first-layout.json").read_text())
    record["red"][0]["property"] = "moe.activation"
    Path("bugs").mkdir()
    Path("bugs", f"{record['id']}.json").write_text(json.dumps(record))
    options = [*scripted(STUCK, at_start="calls = []")[1:], "--bugs", "bugs", "--report", "out"]
    assert_ends_cleanly(start(["mutate", *options], 1), number)


@each_signal
@pytest.mark.parametrize(
    ("tool", "mutant_is"),
    [("ninja", "-z"), ("ninja", "-n"), ("make", "-n")],
    ids=["first-build", "ninja", "make"],
)
def test_a_build_ends_with_mutate_and_may_clean_up(start, number, tool, mutant_is):
    """Both tools delete what they began. Ninja's commands are in process groups of their own."""
    if shutil.which(tool) is None:
        pytest.skip(f"there is no {tool}")
    stuck = f"touch half.o {Path('0-0.stuck').resolve()}; sleep 150"
    Path("build.ninja").write_text(f"rule stuck\n  command = {stuck}\nbuild half.o: stuck\n")
    Path("Makefile").write_text(f"half.o:\n\t{stuck}\n")
    build = f'if [ {mutant_is} "$QUANTCHECK_SOURCE_MUTANT" ]; then {tool}; fi'
    options = ["--file", "scripted.py", "--build", build, "--work", "work", "--report", "out"]
    assert_ends_cleanly(start(["mutate", "--source", *scripted("")[1:], *options], 1), number)
    assert not list(Path().rglob("half.o"))

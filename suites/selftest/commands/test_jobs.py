"""`--jobs`, `--for` and the progress line."""

import os
import pty
import subprocess
import time
from pathlib import Path

import pytest
from scripted import ENVIRONMENT, scripted
from support import BUILD, COMMAND, misbehaving, quantcheck, quantcheck_json

HAS_GPU = any(any(Path("/dev").glob(name)) for name in ("kfd", "nvidiactl", "dxg", "dri/renderD*"))


@pytest.mark.parametrize(("fault", "status"), [("none", 0), ("crash", 1), ("read-past-input", 1)])
def test_the_number_of_jobs_changes_nothing(fault, status):
    def outputs(jobs):
        options = misbehaving(fault, "--seed", 3, "--cases", 40, "--jobs", jobs, "--report", "out")
        text = quantcheck(*options, status=status).stdout
        return text, {file.name: file.read_text() for file in Path("out").iterdir()}

    assert outputs(1) == outputs(2) == outputs(7)


def test_jobs_run_at_the_same_time_each_in_its_own_worker():
    meeting = """
        Path(f"{os.getpid()}.here").touch()
        while len(list(Path().glob("*.here"))) < 3:
            time.sleep(0.01)
    """
    assert quantcheck_json(*scripted(meeting), "--jobs", 3, env=ENVIRONMENT)["passed"] > 3
    assert len(list(Path().glob("*.here"))) == 3


def workers_by_default(*options, command=(COMMAND, "run"), patience=1, env=None, **declarations):
    """The first call waits so many seconds for a second worker."""
    waiting = f"""
        deadline = time.monotonic() + (0 if Path("waited").exists() else {patience})
        while len(list(Path().glob("*.here"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        Path("waited").touch()
    """
    arguments = scripted(waiting, "Path(f'{os.getpid()}.here').touch()", **declarations)[1:]
    variables = os.environ | ENVIRONMENT | {"QUANTCHECK_SEED": "fresh"} | (env or {})
    subprocess.run([*command, *map(str, arguments), *options], env=variables, check=True)
    return len(list(Path().glob("*.here")))


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2 or HAS_GPU, reason="it needs cores and no GPU")
def test_all_cores_are_the_default():
    assert 1 < workers_by_default(patience=25) <= len(os.sched_getaffinity(0))


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ([], {"architecture": "gfx942"}),
        ([], {"env": {"OMP_NUM_THREADS": str(2 * os.cpu_count())}}),
        (["--wrap", "nice"], {}),
        ([], {"command": [BUILD / "lib/quantcheck/run-entry", "entry", "quick"]}),
        ([], {"command": [BUILD / "bin/quantcheck-gtest"]}),
    ],
    ids=["gpu", "threads", "wrap", "ctest", "googletest"],
)
def test_one_job_is_the_default_where_more_could_do_harm(options, keywords):
    assert workers_by_default(*options, **keywords) == 1


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_worker_has_two_threads_for_any_number_of_jobs(jobs, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    arguments = scripted("assert os.environ['OMP_NUM_THREADS'] == '2'")
    quantcheck(*arguments, "--jobs", jobs, env=ENVIRONMENT)


def test_code_that_can_run_only_once_at_a_time_goes_on_with_one_job():
    locking = """
        try:
            Path("lock").touch(exist_ok=False)
        except FileExistsError:
            Path("tried").touch()
            raise RuntimeError("the port is taken")
    """
    waiting = """
        while not Path("tried").exists():
            time.sleep(0.01)
        time.sleep(0.05)
    """
    result = quantcheck(*scripted(waiting, locking), "--jobs", 3, env=ENVIRONMENT)
    assert result.stderr.count("going on with fewer jobs") == 1
    assert "the port is taken" in result.stderr


def test_waiting_for_a_core_is_no_hang():
    crowded = """
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        others = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(3)]
        until = time.monotonic() + 1.5
        while time.monotonic() < until:
            pass
        for other in others:
            other.kill()
    """
    case = ["--case", "intermediate=32 tokens=1 dtype=float32 seed=1", "--timeout", 1]
    quantcheck(*scripted(crowded), *case, env=ENVIRONMENT)


def test_a_worker_exits_normally_so_that_profilers_can_write():
    at_exit = "import atexit; atexit.register(Path('exited').touch)"
    quantcheck(*scripted("", at_start=at_exit), env=ENVIRONMENT)
    assert Path("exited").exists()


def test_a_time_budget_goes_past_the_tier_in_every_property():
    started = time.monotonic()
    report = quantcheck_json(*misbehaving("none", "--suite", "moe", "--for", "0.1m"))
    assert time.monotonic() - started >= 6
    ran = [checked for checked in report["properties"] if checked["planned"]]
    names = ("activation", "reduce", "stage_sizes", "fences")
    assert {checked["id"] for checked in ran} == {f"moe.{name}" for name in names}
    assert all(checked["passed"] > checked["planned"] for checked in ran)


def test_cases_that_the_time_did_not_reach_are_counted_as_skipped():
    options = misbehaving("none", "--suite", "moe.reduce", "--cases", 10**7, "--for", "3s")
    (checked,) = quantcheck_json(*options)["properties"]
    assert checked["skips"] == {"the time was up": 10**7 - checked["passed"]}


def test_a_time_budget_ends_when_every_property_has_failed():
    options = misbehaving("fail", "--suite", "moe.activation", "--for", "1h")
    assert quantcheck_json(*options, status=1)["failed"] == 5


def test_progress_is_shown_only_on_a_terminal():
    options = misbehaving("none", "--suite", "moe.reduce", "--seed", 1)
    screen, terminal = pty.openpty()
    shown = subprocess.run(
        [COMMAND, *map(str, options)],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env={**os.environ, "TERM": "xterm"},
        text=True,
        check=True,
    )
    os.set_blocking(screen, False)
    drawn = os.read(screen, 1 << 16)
    assert b"0%  0:" in drawn and b"passed" in drawn
    assert drawn.endswith(b"\r\x1b[K")

    logged = quantcheck(*options)
    assert (logged.stdout, logged.stderr) == (shown.stdout, "")


def test_a_property_that_passes_takes_one_line():
    options = misbehaving("none", "--suite", "moe.reduce", "--verbose")
    lines = quantcheck(*options).stdout.splitlines()
    assert [line.split()[0] for line in lines[1:-1] if line] == ["moe.reduce", "moe"]
    assert lines[-3].startswith("moe could see ")


@pytest.mark.parametrize(
    "option", ["--jobs=0", "--jobs=9999", "--for=10", "--for=0s", "--for=-1m", "--for=infh"]
)
def test_a_bad_pace_is_refused(option):
    assert option.split("=")[0] in quantcheck("run", option, status=2).stderr

import os
import re
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

SKIPPED = 77


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    """A failing run saves its cases in the current folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def this_python(monkeypatch):
    """Python workers get the libraries that the test has."""
    monkeypatch.setenv("QUANTCHECK_PYTHON", sys.executable)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    fail_an_unlisted_skip((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_an_unlisted_skip((yield).get_result())


def fail_an_unlisted_skip(report):
    """Where QUANTCHECK_ALLOWED_SKIPS names a file of reasons, as it does in .ci/run."""
    file = os.environ.get("QUANTCHECK_ALLOWED_SKIPS")
    if file is None or not report.skipped or hasattr(report, "wasxfail"):
        return
    reason = report.longrepr[2].removeprefix("Skipped: ")
    allowed = [line for line in Path(file).read_text().splitlines() if line and line[0] != "#"]
    if not any(re.fullmatch(line, reason) for line in allowed):
        report.outcome = "failed"
        report.longrepr = f"{file} does not list this skip: {reason}"


def pytest_sessionfinish(session, exitstatus):
    """Tells ctest when every test of a file was skipped: a skip is not a pass."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    nothing_failed = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    if nothing_failed and reporter.stats.get("skipped") and not reporter.stats.get("passed"):
        session.exitstatus = SKIPPED

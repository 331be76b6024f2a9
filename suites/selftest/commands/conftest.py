import sys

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


def pytest_sessionfinish(session, exitstatus):
    """Tells ctest when every test of a file was skipped: a skip is not a pass."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    nothing_failed = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    if nothing_failed and reporter.stats.get("skipped") and not reporter.stats.get("passed"):
        session.exitstatus = SKIPPED

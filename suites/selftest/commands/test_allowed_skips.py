"""In .ci/run, a test of the project's own may skip only for a listed reason."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import SOURCE

IN_A_TEST = "def test_it(): pytest.skip({!r})"
WHOLE_FILE = "pytest.skip({!r}, allow_module_level=True)"
BY_A_MARK = "@pytest.mark.skip(reason={!r})\ndef test_it(): pass"


@pytest.mark.parametrize("form", [IN_A_TEST, WHOLE_FILE, BY_A_MARK])
@pytest.mark.parametrize(
    ("reason", "listed"), [("../shared/configs is absent", True), ("no torch", False)]
)
def test_only_a_listed_reason_stays_a_skip(form, reason, listed):
    shutil.copy(Path(__file__).with_name("conftest.py"), ".")
    Path("test_it.py").write_text("import pytest\n" + form.format(reason))
    allowed = {"QUANTCHECK_ALLOWED_SKIPS": str(SOURCE / "suites/selftest/allowed-skips")}
    result = subprocess.run(
        [sys.executable, "-m", "pytest"], env=os.environ | allowed, capture_output=True, check=False
    )
    assert (result.returncode == 77) == listed and result.returncode != 0
    assert (b"does not list this skip: no torch" in result.stdout) != listed

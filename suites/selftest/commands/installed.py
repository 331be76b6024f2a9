"""What the tests of the install tree and of the CMake package share."""

import json
import os
import re
import subprocess
from pathlib import Path

from support import BUILD, SOURCE

MANUAL = (SOURCE / "docs/rocm-ci.md").read_text()
TESTS = "bin/quantcheck-tests"


def run(*command, status=0, env=None):
    """Checks the exit status, and gives all that was printed."""
    inherited = {key: value for key, value in os.environ.items() if key != "QUANTCHECK_SEED"}
    result = subprocess.run(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
        env=inherited | (env or {}),
    )
    assert result.returncode == status, result.stdout
    return result.stdout


def install_and_move(folder):
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved tree")


def commands_of_manual(containing):
    commands = re.findall(rf"^(?:cmake|ctest) .*{containing}.*$", MANUAL, re.MULTILINE)
    assert commands
    return commands


def entries(folder, *selection):
    """The properties of each entry that ctest would run, by its name."""
    listing = json.loads(run("ctest", "--test-dir", folder, "--show-only=json-v1", *selection))
    return {
        test["name"]: {each["name"]: each["value"] for each in test["properties"]}
        for test in listing["tests"]
    }


def reports(folder):
    """Those that the entries left, by entry."""
    files = Path(folder).glob("quantcheck-reports/*/report.json")
    return {file.parent.name: json.loads(file.read_text()) for file in files}

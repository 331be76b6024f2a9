"""pip's build backend: scikit-build-core's, with a toolchain for a machine that lacks one."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import toolchain
from scikit_build_core import build
from scikit_build_core.build import (
    build_editable,
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

# The same for each build, so that ccache serves the next.
WORK = Path("build-wheel/pip")


def machine_can_build() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        options = ["-GNinja", "-DQUANTCHECK_SELFTEST=OFF", "-DQUANTCHECK_GTEST=OFF"]
        tried = subprocess.run(["cmake", "-B", folder, *options], capture_output=True, check=False)
    return tried.returncode == 0


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    """QUANTCHECK_TOOLCHAIN may be system, conda, or manylinux, which is for ci/wheel."""
    settings = dict(config_settings or {})
    source = os.environ.get("QUANTCHECK_TOOLCHAIN")
    if source is None:
        source = "system" if machine_can_build() else "conda"
    if source in ("conda", "manylinux"):
        print("Getting a compiler and libraries from conda-forge", flush=True)
        shutil.rmtree(WORK, ignore_errors=True)
        file = toolchain.create(
            WORK.resolve() / "toolchain", WORK / "carried", manylinux=source == "manylinux"
        )
        settings |= {
            "build-dir": str(WORK / "cmake"),
            "cmake.toolchain-file": str(file),
            f"wheel.force-include.{WORK}/carried": "quantcheck/_native",
        }
    elif source != "system":
        raise SystemExit(f"QUANTCHECK_TOOLCHAIN is '{source}', and should be system or conda")
    return str(build.build_wheel(wheel_directory, settings, metadata_directory))

"""A compiler and libraries from conda-forge, whose programs run on any Linux with glibc 2.28."""

import asyncio
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import rattler
from rattler.exceptions import GatewayError, InstallerError, SolverError

COMPILER = ["gxx_{subdir} 12.*", "sysroot_{subdir} 2.28.*", "pkg-config"]
# The newest C++ runtime that manylinux_2_28 promises.
BASELINE = ["libstdcxx-ng 7.*", "libgcc-ng 7.*"]
LIBRARIES = {
    "cli11": "2.3.*",
    "eigen": "3.4.*",
    "fmt": "9.1.*",
    "libboost-devel": "1.84.*",
    "libhwy": "1.1.*",
    "nlohmann_json": "3.11.*",
    "pcre2": "10.*",
    "rapidcheck": "2023.*",
}
# conda-forge's Highway and RapidCheck need a newer C++ runtime than manylinux_2_28 has, and its
# CLI11 words messages otherwise than the one that the tests run with.
FROM_DEBIAN = {
    "cli11": ["libcli11-dev"],
    "libhwy": ["libhwy-dev", "libhwy1"],
    "rapidcheck": ["librapidcheck-dev"],
}
SHARED_LIBRARIES = [
    "libboost_context.so.1.84.0",
    "libfmt.so.9",
    "libgcc_s.so.1",
    "libhwy.so.1",
    "libpcre2-8.so.0",
    "librapidcheck.so",
    "libstdc++.so.6",
]


def install_from_conda(specs: list[str], prefix: Path) -> None:
    async def solve_and_install() -> None:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
        await rattler.install(records, prefix, show_progress=False)

    try:
        asyncio.run(solve_and_install())
    except (GatewayError, InstallerError, SolverError) as error:
        raise SystemExit(
            f"The compiler and the libraries could not be had from conda-forge: {error}\n"
            "pip can do without them on a machine where ci/setup has run. See docs/install.md."
        ) from error


def unpack_from_debian(packages: list[str], prefix: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        download = ["apt-get", "download", "-qq", "-o", "APT::Sandbox::User=root", *packages]
        subprocess.run(download, cwd=folder, check=True)
        for package in Path(folder).glob("*.deb"):
            subprocess.run(["dpkg", "--extract", package, folder], check=True)
        shutil.copytree(Path(folder, "usr"), prefix, symlinks=True, dirs_exist_ok=True)


def copy_licences(prefix: Path, destination: Path) -> None:
    shutil.copytree(prefix / "share/licenses/gcc", destination / "gcc")
    for file in prefix.glob("conda-meta/*.json"):
        record = json.loads(file.read_text())
        if record["name"] in LIBRARIES:
            licences = Path(record["extracted_package_dir"], "info/licenses")
            shutil.copytree(licences, destination / record["name"])
    for name, packages in FROM_DEBIAN.items():
        for file in prefix.glob(f"share/doc/{packages[0]}/copyright"):
            (destination / name).mkdir()
            shutil.copy(file, destination / name)


def create(prefix: Path, carried: Path, *, manylinux: bool) -> Path:
    """Installs the toolchain in `prefix`, and gives its file for CMake.

    `carried` gets what the install tree must hold besides: the licences, and the shared libraries
    unless auditwheel will add them to a `manylinux` wheel.
    """
    left_out = FROM_DEBIAN if manylinux else {}
    specs = [spec.format(subdir=rattler.Platform.current()) for spec in COMPILER]
    specs += [f"{name} {version}" for name, version in LIBRARIES.items() if name not in left_out]
    install_from_conda(specs, prefix)
    install_from_conda(BASELINE, prefix / "baseline")
    # What the old runtime lacks is linked statically. All of it cannot be: the emulator poisons a
    # plug-in's thread-local storage, where a static runtime keeps its exceptions.
    (prefix / "baseline/libstdc++.so").write_text("INPUT(lib/libstdc++.so.6 -l:libstdc++.a)\n")
    (prefix / "baseline/libgcc_s.so").write_text("INPUT(lib/libgcc_s.so.1 -lgcc)\n")
    # The compiler would have every program search the toolchain's folder, which does not last.
    (specs_file,) = prefix.glob("lib/gcc/*/*/specs")
    specs_file.write_text(specs_file.read_text().replace(f"-rpath {prefix}/lib", ""))

    if manylinux:
        unpack_from_debian([name for names in FROM_DEBIAN.values() for name in names], prefix)
    else:
        (carried / "lib").mkdir(parents=True)
        for name in SHARED_LIBRARIES:
            shutil.copy(prefix / "lib" / name, carried / "lib")
    copy_licences(prefix, carried / "share/doc/quantcheck/third-party")
    return Path(shutil.copy(Path(__file__).with_name("toolchain.cmake"), prefix))

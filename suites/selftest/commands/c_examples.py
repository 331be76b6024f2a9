"""The manual's plug-ins in C, built outside the tree against the header alone, perhaps edited."""

import shutil
import subprocess
from pathlib import Path

from support import SOURCE

LINEAR = (SOURCE / "docs/examples/w4a16_linear.c").read_text()
MOE = (SOURCE / "docs/examples/w4a16_moe.c").read_text()
DEFAULT_NUMERICS = ('"numerics", "float32"', '"numerics", "default"')
TRUNCATING = ("(bits + 0x7FFF + ((bits >> 16) & 1))", "bits")


def compiled(source, *edits, name="kernel"):
    """A library in the current folder. Each edit is a piece of the text and its replacement."""
    for right, wrong in edits:
        assert right in source
        source = source.replace(right, wrong)
    Path("quantcheck").mkdir(exist_ok=True)
    shutil.copy(SOURCE / "kernels-under-test/api/quantcheck/plugin.h", "quantcheck")
    Path(f"{name}.c").write_text(source)
    flags = ["-std=c11", "-O2", "-Wall", "-Wextra", "-pedantic", "-shared", "-fPIC", "-I."]
    subprocess.run(["cc", *flags, f"{name}.c", "-lm", "-o", f"{name}.so"], check=True)
    return f"./{name}.so"

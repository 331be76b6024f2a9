"""The files that the manual's commands take a reader to have, made in the current folder."""

import json
import shutil
import subprocess
from pathlib import Path

from support import SOURCE, failures, quantcheck, quantcheck_json
from tensor_files import packed, write_raw

API = SOURCE / "kernels-under-test/api"
PLUGIN = SOURCE / "golden/samples/plugin"
HOOK = """
#include <quantcheck/mutation.hpp>
extern "C" int is_on() { return QC_MUTANT("my-bug"); }
"""
CMAKE = """
cmake_minimum_required(VERSION 3.25)
project(plugin C)
add_library(plugin MODULE plugin.c)
target_include_directories(plugin PRIVATE src/kernels)
target_link_libraries(plugin PRIVATE m)
set_target_properties(plugin PROPERTIES PREFIX "")
"""


def write_model_and_tokens():
    quantcheck("generate", "--layout", "compressed-tensors-int4", "--out", "model")
    # A quantized model may be the original of another, and so of its own copy.
    shutil.copytree("model", "original")
    hidden = json.loads(Path("model/config.json").read_text())["hidden_size"]
    write_raw(Path("tokens.safetensors"), {"hidden_states": packed("F32", [hidden], [1] * hidden)})


def write_kernels():
    """The C example: right, with a fault, and with that fault behind a hook that has a record."""
    example = (SOURCE / "docs/examples/w4a16_moe.c").read_text()
    Path("hook.cpp").write_text(HOOK)
    for name, weight, more in [
        ("before", "1", []),
        ("my_kernels", "(is_on() ? 1 : weights[slot])", ["hook.cpp", "-lstdc++"]),
    ]:
        Path("moe.c").write_text("int is_on(void);\n" + example.replace("weights[slot]", weight))
        flags = ["-O2", "-shared", "-fPIC", "-DQUANTCHECK_HOOKS", f"-I{API}"]
        subprocess.run(["cc", *flags, "moe.c", *more, "-lm", "-o", f"{name}.so"], check=True)
    for name in ("after.so", "fixed.so"):
        shutil.copy("my_kernels.so", name)

    options = ["--impl", "./before.so", "--suite", "moe.whole_path", "--seed", 1]
    failure = failures(quantcheck_json("run", *options, status=1))[0]
    case = json.loads(Path(failure["file"]).read_text())
    bundled = {"name": "builtin", "mutants": ["gate-up-halves-swapped"]}
    Path("case.json").write_text(json.dumps(case | {"implementation": bundled}))
    record = json.loads(next((SOURCE / "golden/samples/bugs").iterdir()).read_text())
    red = {"property": failure["property"], "kind": failure["kind"], "witness": failure["params"]}
    Path("bugs").mkdir()
    Path("bugs/my-bug.json").write_text(json.dumps({**record, "id": "my-bug", "red": [red]}))


def write_project():
    """One that `mutate --source` can copy and build, and whose every mutant is caught."""
    Path("src/kernels").mkdir(parents=True)
    lines = (PLUGIN / "silu.h").read_text().splitlines(keepends=True)
    tested = [line for line in lines if "note(" not in line and "return" not in line]
    Path("src/kernels/silu.h").write_text("".join(tested))
    for name in ("plugin.c", "plugin.h"):
        shutil.copy(PLUGIN / name, name)
    Path("CMakeLists.txt").write_text(CMAKE)
    Path("build.sh").write_text("cc -shared -fPIC -Isrc/kernels plugin.c -lm -o plugin.so\n")
    Path("build.sh").chmod(0o755)

"""Checks that each folder includes only those below it. Takes the tree's root, or uses this one."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

TOP_FOLDERS = ("references", "generators", "kernels-under-test", "suites")
BELOW_SUITES = ("references/", "generators/", "suites/harness/", "suites/common/")
INTERPRETER = "kernels-under-test/interpreter/"
# What a folder may include besides itself. Any other folder of suites/ is a suite.
ALLOWED = {
    "references/": (),
    "generators/": ("references/",),
    "kernels-under-test/": (),
    INTERPRETER: (),
    "suites/harness/": (
        "references/base/",
        "references/bounds/",
        "generators/space/",
        "kernels-under-test/interpreter/interpreter.h",
    ),
    "suites/common/": BELOW_SUITES,
    "suites/tools/": BELOW_SUITES,
    "suites/selftest/": TOP_FOLDERS,
}
# The folders from which an include may be named, besides the root and the including file's own.
SEARCHED = ("kernels-under-test",)
SOURCES = {".c", ".h", ".cpp", ".hpp", ".hip"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')


def layer_of(file: Path) -> str:
    depth = 2 if file.as_posix().startswith(("suites/", INTERPRETER)) else 1
    return "/".join(file.parts[:depth]) + "/"


def file_named(name: str, beside: Path, root: Path) -> str | None:
    """The project's file that an include names, from the root."""
    for folder in (beside, "", *SEARCHED):
        if (root / folder / name).is_file():
            path = os.path.relpath(root / folder / name, root)
            return path if path.startswith(TOP_FOLDERS) else None
    return None


def violations_in(file: Path, root: Path) -> Iterator[str]:
    if file.parent == Path("suites/harness"):
        yield f"{file}: belongs in one of the harness's folders"
    layer = layer_of(file)
    allowed = (layer, *ALLOWED.get(layer, BELOW_SUITES))
    for number, line in enumerate((root / file).read_text().splitlines(), start=1):
        match = INCLUDE.match(line)
        included = file_named(match[1], file.parent, root) if match else None
        if included and not included.startswith(allowed):
            yield f"{file}:{number}: {layer} may not include {included}"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1]
    files = [
        path.relative_to(root)
        for folder in TOP_FOLDERS
        for path in sorted((root / folder).rglob("*"))
        if path.suffix in SOURCES
    ]
    problems = [problem for file in files for problem in violations_in(file, root)]
    if not files:
        problems.append(f"{root} has no source files")
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())

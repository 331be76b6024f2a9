"""Code asks a layout or a method what it can do, and never goes by its name."""

import re

import pytest
from support import SOURCE, quantcheck

# Each is also a number type, a suite, an implementation or a plain word. They count only on a line
# about layouts or methods.
COMMON_WORDS = {"bitsandbytes", "float", "fp8", "mxfp4", "mxfp8", "unpacked"}
LITERAL = re.compile(r'//.*|\'(?:\\.|[^\'\\])\'|"((?:\\.|[^"\\])*)"')


@pytest.fixture(scope="module")
def names():
    layouts = {line.split()[0] for line in quantcheck("list", "layouts").stdout.splitlines()}
    sources = "".join(path.read_text() for path in SOURCE.glob("references/formats/methods/*.cpp"))
    methods = set(re.findall(r'Method k\w+\{\s*\.id = "([^"]+)"', sources))
    assert "gptq-v1" in layouts
    assert "gptq" in methods
    return layouts | methods


def names_one(line, names):
    known = names if re.search("layout|method", line) else names - COMMON_WORDS
    for found in LITERAL.finditer(line):
        text = found[1]
        # An example of a command, in its help.
        if not text or "--layout " in text:
            continue
        is_prefix = text.endswith("-") or line[: found.start()].endswith("starts_with(")
        if is_prefix and any(name.startswith(text) for name in known):
            return True
        if text in known or set(text.split()) & (names - COMMON_WORDS):
            return True
    return False


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('if (id == "awq") return;', True),
        ('return id.starts_with("compressed-tensors-int");', True),
        ('const std::string id = "gguf-" + type;', True),
        ('return method == "fp8";', True),
        ('kWords = "gptq-v1 awq";', True),
        ('declaration.numerics("fp8");', False),
        ('return 0;  // Such as "awq".', False),
    ],
)
def test_a_name_is_recognised(names, line, expected):
    assert names_one(line, names) == expected


def test_none_is_named_outside_their_folders(names):
    found = [
        f"{path.relative_to(SOURCE)}:{number}: {line.strip()}"
        for folder in ("references", "generators", "suites")
        for path in (SOURCE / folder).rglob("*.[ch]pp")
        if not {"layouts", "methods", "selftest"} & set(path.relative_to(SOURCE).parts)
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if names_one(line, names)
    ]
    assert not found, "\n".join(found)

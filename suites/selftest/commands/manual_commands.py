"""The commands of the manual and of --help, and how each is run. Keys are regular expressions."""

import re

from support import SOURCE, quantcheck

PAGES = [SOURCE / "README.md", *sorted((SOURCE / "docs").rglob("*.md"))]

# What is run. Any other command must be set aside, with a reason.
RUNNABLE = r"(build/bin/)?quantcheck |cc "
SET_ASIDE = {
    r"--(impl|red) (vllm|sglang|aiter|ggml|torch-int4|gemlite)\b": "it needs that engine",
    r"--emulate ": "it needs builtin-rocm or Triton; test_emulate*.py run it",
    r"--wrap '(gdb|rocjitsu)": "it needs that tool",
    r"--preset (rocm|cuda)|builtin-(rocm|cuda)|^ci/card": "it needs a GPU",
    r"^ci/bench|quantcheck-usual-checks": "it is a benchmark, and takes minutes",
    r"^ci/|^cmake |\bctest |\bpip install ": "it builds, installs or tests the checkout",
    r"mutate --source --since": "it builds a copy of the checkout; ci/gate runs it",
    r"quantcheck bisect ": "it needs a history; test_bisect.py makes one",
    r"make_layout_vectors": "it needs the format's own library",
    r"--impl my_kernel\.py": "it needs PyTorch; test_init.py runs it",
}
PAGES_SET_ASIDE = {"docs/rocm-ci.md": "test_installed.py runs it, on an installed tree"}

# A long command gets the first of these that it matches, and so does a part of the same work.
NARROWED = {
    r" run .*--case ": "",
    r" run .*--shard ": "--suite moe.reduce",
    r" run .*--mutant ": "--seed 1 --shard 1/8",
    r" run .*--(checkpoint|shapes-from) ": "--seed 1",
    r" run .*\.so\b(?!.*--tier)": "--seed 1 --shard 1/8",
    r" run\b": "--seed 1 --shard 1/64",
    r" repro --all": "--suite moe.reduce",
    r" repro --red": "--seed 1 --cases 4",
    r" mutate --source": "--shard 1/100",
    r" mutate$": "--suite moe.reduce",
}
# These cannot be narrowed, and are interrupted once they have printed the words.
INTERRUPTED = {r" run .*--for ": " tier, seed ", r" calibrate ": "Declare numerics"}
# These exit 1: they show a failure, or split a model that is too small for it.
FAILING = [r" audit .*--tp ", r" run .*--mutant ", r" replay \S+$"]


def first_match(table, command):
    return next((value for key, value in table.items() if re.search(key, command)), None)


def commands_of_page(page):
    """The lines of its blocks that are marked as a shell's, or start like one, less comments."""
    blocks = [
        text
        for language, text in re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(), re.M | re.S)
        if language in ("sh", "bash") or re.match(r"quantcheck \w+ [-.\w]|ci/", text)
    ]
    lines = re.sub(r"\s*\\\n\s*", " ", "".join(blocks)).splitlines()
    return [command for line in lines if (command := re.sub(r"(^|\s)#.*", "", line).strip())]


def examples_of(*command):
    examples = quantcheck(*command, "--help").stdout.partition("Examples:")[2]
    return [line.strip() for line in examples.strip().splitlines()]


def command_names():
    return re.findall(r"^  ([a-z]+)  ", quantcheck("--help").stdout, re.M)

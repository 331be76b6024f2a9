"""A misspelled name or an empty value is an error that names it, and never a narrower run."""

import copy
import json
import re
import shutil
from pathlib import Path

import pytest
from scripted import ENVIRONMENT, scripted
from support import SOURCE, quantcheck, quantcheck_json, witness_case

SAMPLES = SOURCE / "golden/samples"
BUG = "gptq-v2-read-as-v1"
CHEAP = ["--suite", "moe.reduce"]


def misspelled(name):
    return name[:-1] + "q" + name[-1]


def first_cells(heading):
    """The names in the first column of the manual's tables that have this heading there."""
    names = set()
    for page in (SOURCE / "docs/operations").glob("*.md"):
        for rows in re.findall(rf"(?m)^\| {heading} \|.*\n((?:\|.*\n)+)", page.read_text()):
            for cell in re.findall(r"(?m)^\| ([^|]+)", rows):
                names.update(re.findall(r"`([\w.]+)`", cell))
    return sorted(names)


# The manual gives these in sentences, and not in a table.
IN_PROSE = "moe.experts fp8.mx_quant fp8.gemm fp8.gemm_shuffled fp8.grouped_gemm fp8.native_type"
OPERATIONS = sorted({*first_cells("Operation"), *IN_PROSE.split()})
KEYS = [*first_cells("Key"), "moe.dtypes", "fp8.gemm_shuffled.scale_forms"]


def test_the_manual_was_read():
    assert len(OPERATIONS) >= 25 and len(KEYS) >= 55


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_misspelled_operation(name):
    arguments = scripted("pass", f"implementation.operation({misspelled(name)!r})(print)")
    message = quantcheck(*arguments, status=2, env=ENVIRONMENT).stderr
    assert f"no operation '{misspelled(name)}'; did you mean {name}" in message


@pytest.mark.parametrize("key", KEYS)
def test_a_misspelled_key(key):
    arguments = scripted("pass", **{misspelled(key): "1"})
    message = quantcheck(*arguments, status=2, env=ENVIRONMENT).stderr
    assert re.search(rf"no key '{misspelled(key)}'; did you mean (\S+ or )*{key}\b", message)


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("moe.group_size", "32", "did you mean moe.group_sizes?"),
        ("moe.device", "a card", "no key 'moe.device'"),
        ("fp8.native_type.dtypes", "float16", "no key 'fp8.native_type.dtypes'"),
        ("row_strides", "inptu", "did you mean input"),
        ("moe.row_strides", "gate_proj.weight_pakced", "did you mean gate_proj.weight_packed?"),
        ("kquant.row_strides", "hidden_states", "no value 'hidden_states'"),
        # The run has none of these families' properties.
        ("kquant.types", "q4k", "did you mean q4_k?"),
        ("loading.fallback_layouts", "awk", "did you mean awq?"),
        ("fp8.tp", "two", "'two' is not a positive integer"),
        ("moe.tile_m", "16 32", "it takes one value"),
        ("loading.layouts", "unpacked", "unpacked"),
    ],
)
def test_a_declaration_is_checked_whole_at_the_start(key, value, words):
    arguments = scripted("pass", **{key: value})
    assert words in quantcheck(*arguments, status=2, env=ENVIRONMENT).stderr


def test_what_the_manual_allows_is_accepted():
    declared = {
        "features": "asymmetric residual",
        "row_strides": "input weights",
        "moe.row_strides": "down_proj.qweight gate_up_proj_blocks",
        "fp8.gemm.dtypes": "float16",
        "loading.exclude_shapes": "quark:patterns",
    }
    assert quantcheck_json(*scripted("pass", **declared), env=ENVIRONMENT)["passed"] > 0


# What each command needs to pass, so that only the empty value stands in its way.
PASSING = {
    "run": CHEAP,
    "calibrate": CHEAP,
    "mutate": [BUG],
    "repro": [BUG],
    "replay": ["case.json"],
    "export": ["case.json", "--out", "test"],
    "bisect": ["case.json", "--impl", "kernel.so@.", "--good", "HEAD~", "--bad", "HEAD"],
    "merge": [SAMPLES / "reports/shard-1.json", SAMPLES / "reports/shard-2.json"],
    "audit": ["model"],
    "compare": ["model", "original"],
    "generate": ["--layout", "awq", "--out", "other"],
    "reference": ["model", "--layer", 1, "--input", "in.safetensors", "--out", "out.safetensors"],
    "list": ["suites"],
    "init": [],
}


def test_every_command_is_tried():
    commands = re.findall(r"(?m)^  ([a-z]+) ", quantcheck("--help").stdout.split("Subcommands")[1])
    assert set(commands) - {"quantcheck"} == set(PASSING)


@pytest.mark.parametrize("command", PASSING)
def test_an_empty_value(command):
    quantcheck("generate", "--layout", "awq", "--out", "model")
    shutil.copytree("model", "original")
    Path("case.json").write_text(json.dumps(witness_case(BUG, "moe.processing")))
    for option in re.findall(
        r"(?m)^  (--[a-z-]+) [A-Z][^a-z]", quantcheck(command, "--help").stdout
    ):
        rest = list(PASSING[command])
        if option in rest:
            del rest[rest.index(option) : rest.index(option) + 2]
        # As an unset variable leaves them: quoted, after =, and unquoted.
        for words in ([option, ""], [option, " "], [f"{option}=", "--json"], [option, "--json"]):
            assert option in quantcheck(command, *rest, *words, status=2, seed="fresh").stderr
    quantcheck(command, *PASSING[command], "", status=2)


@pytest.mark.parametrize(
    "words", ["--set arch=", "--set =gfx942", "--impl builtin@", "--impl vllm@", "--impl @."]
)
def test_an_empty_part_of_a_value(words):
    assert f"'{words.split()[1]}'" in quantcheck("run", *CHEAP, *words.split(), status=2).stderr


def test_a_misspelled_option_of_the_implementation():
    assert "did you mean arch?" in quantcheck("run", "--set", "arhc=gfx942", status=2).stderr


def test_a_named_property_is_not_dropped_for_want_of_its_input():
    message = quantcheck("run", *CHEAP, "--suite", "moe.real_sizes", status=2).stderr
    assert "moe.real_sizes needs --shapes-from" in message


def each_member_misspelled(document, free=("options", "set")):
    """Pairs of a wrong name and a copy that has it. Members of `free` are names of the user's."""

    def paths(value, path):
        if isinstance(value, list):
            for index, item in enumerate(value[:1]):
                yield from paths(item, [*path, index])
        elif isinstance(value, dict):
            for name, member in value.items():
                yield [*path, name]
                if name not in free:
                    yield from paths(member, [*path, name])

    for *path, name in paths(document, []):
        changed = parent = copy.deepcopy(document)
        for step in path:
            parent = parent[step]
        parent[misspelled(name)] = parent.pop(name)
        yield misspelled(name), changed


@pytest.mark.parametrize(
    ("sample", "arguments"),
    [
        ("expected-failures.json", ["run", *CHEAP, "--expect", "FILE"]),
        ("cases/moe.whole_path-ec3bad22.json", ["replay", "FILE", "--impl", "builtin"]),
        ("cases/fp8.gemm-76396b72.json", ["replay", "FILE", "--impl", "builtin"]),
        (f"bugs/{BUG}.json", ["repro", "--all", "--bugs", "files"]),
        ("mutation-plan.json", ["mutate", "--source", "--plan", "FILE", "--work", "work"]),
    ],
)
def test_a_misspelled_member_of_our_own_files(sample, arguments):
    shutil.copytree(SAMPLES / "plugin", "files/plugin")
    file = Path("files", Path(sample).name)
    words = [file if word == "FILE" else word for word in arguments]
    for wrong, document in each_member_misspelled(json.loads((SAMPLES / sample).read_text())):
        file.write_text(json.dumps(document))
        message = quantcheck(*words, status=2).stderr
        assert wrong in message and file.name in message


def expecting(**changes):
    entry = {"property": "moe.*", "architecture": "*", "link": "a", "expires": "2999-01-01"}
    document = {"format": "quantcheck-expected-failures", "version": 1}
    Path("expected.json").write_text(json.dumps(document | {"entries": [entry | changes]}))
    return ["run", "--suite", "moe.whole_path", "--mutant", BUG, "--expect", "expected.json"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"parms": {"layout": "awq"}}, "no member 'parms'; did you mean params?"),
        ({"property": "moe.whole_pth"}, "did you mean moe.whole_path?"),
        ({"params": {"layuot": "awq"}}, "did you mean layout?"),
    ],
)
def test_a_slip_in_an_entry_excuses_nothing(changes, words):
    assert words in quantcheck(*expecting(**changes), status=2).stderr


def test_a_comment_is_no_slip():
    assert quantcheck_json(*expecting(comment="Ask the loader's team"))["expected_failures"] > 0


def test_a_misspelled_bug_in_a_saved_case():
    case = witness_case(BUG, "moe.processing") | {"implementation": {"mutants": [misspelled(BUG)]}}
    Path("case.json").write_text(json.dumps(case))
    assert f"did you mean {BUG}?" in quantcheck("replay", "case.json", status=2).stderr

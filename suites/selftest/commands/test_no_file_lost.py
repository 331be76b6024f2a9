"""No command replaces one of its inputs, by any path, or removes what it did not write."""

import contextlib
import json
import os
import shutil
from pathlib import Path

import pytest
from reader_files import write_project
from support import SOURCE, failures, misbehaving, quantcheck, quantcheck_json
from tensor_files import packed, write_raw

CHEAP = ["--suite", "moe.reduce"]
REPORT_FILES = ["report.json", "junit.xml", "report.html"]


@contextlib.contextmanager
def every_byte_survives():
    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = contents()
    yield
    after = contents()
    assert [path for path in before if after.get(path) != before[path]] == []


def direct(file):
    return Path(file)


def linked_folder(file):
    Path("link").symlink_to(Path(file).parent.resolve())
    return Path("link", Path(file).name)


def symbolic_link(file):
    Path("elsewhere").mkdir()
    Path("elsewhere", Path(file).name).symlink_to(Path(file).resolve())
    return Path("elsewhere", Path(file).name)


def hard_link(file):
    Path("elsewhere").mkdir()
    os.link(file, Path("elsewhere", Path(file).name))
    return Path("elsewhere", Path(file).name)


by_every_path = pytest.mark.parametrize(
    "path_to", [direct, linked_folder, symbolic_link, hard_link]
)


def generate(*options, layout="awq", status=0):
    return quantcheck("generate", "--layout", layout, *options, status=status)


@pytest.fixture
def reference():
    generate("--out", "model")
    hidden = json.loads(Path("model/config.json").read_text())["hidden_size"]
    Path("tokens").mkdir()
    tokens = packed("F32", [1, hidden], [1.0] * hidden)
    write_raw(Path("tokens/in.safetensors"), {"hidden_states": tokens})
    return ["reference", "model", "--layer", 2, "--input", "tokens/in.safetensors", "--out"]


@by_every_path
@pytest.mark.parametrize("file", ["model/*.safetensors", "model/config.json", "tokens/in.*"])
def test_reference_keeps_its_inputs(reference, path_to, file):
    out = path_to(min(Path().glob(file)))
    with every_byte_survives():
        assert "is the input" in quantcheck(*reference, out, status=2).stderr


def test_reference_keeps_the_weights_that_a_cache_links_to(reference):
    weights = min(Path().glob("model/*.safetensors"))
    weights.rename("blob")
    weights.symlink_to("../blob")
    with every_byte_survives():
        quantcheck(*reference, "blob", status=2)


def test_reference_replaces_its_own_result_even_beside_the_model(reference):
    with every_byte_survives():
        for _ in range(2):
            quantcheck(*reference, "model/expected/mine.safetensors")


@pytest.mark.parametrize("layout", ["gptq-v1", "gguf-q4_k"])
def test_generate_removes_only_what_it_wrote(layout):
    generate("--out", "model")
    mine = [Path("model", name) for name in ("model-mine.safetensors", "expected/notes.txt")]
    for file in mine:
        file.write_text("mine")
    generate("--out", "model", layout=layout)
    assert [file.read_text() for file in mine] == ["mine", "mine"]

    for file in mine:
        file.unlink()
    generate("--out", "fresh", layout=layout)
    names = [{path.relative_to(top) for path in Path(top).rglob("*")} for top in ("model", "fresh")]
    assert names[0] == names[1]


@pytest.mark.parametrize(("layout", "name"), [("awq", "config.json"), ("gguf-q4_k", "model.gguf")])
def test_generate_keeps_a_file_that_was_changed_since(layout, name):
    generate("--out", "model", layout=layout)
    Path("model", name).write_text("mine")
    with every_byte_survives():
        assert name in generate("--out", "model", "--seed", 1, layout=layout, status=2).stderr


@by_every_path
def test_generate_keeps_the_config_that_it_reads(path_to):
    generate("--out", "model")
    options = ["--shapes-from", path_to("model/config.json"), "--out", "model"]
    with every_byte_survives():
        assert "is the input" in generate(*options, layout="gptq-v1", status=2).stderr


def test_generate_leaves_another_folder_alone():
    Path("model").mkdir()
    Path("model/model.safetensors").write_text("mine")
    with every_byte_survives():
        generate("--out", "model", status=2)


@by_every_path
def test_merge_keeps_the_reports_that_it_reads(path_to):
    for shard in (1, 2):
        quantcheck("run", *CHEAP, "--seed", 1, "--shard", f"{shard}/2", "--report", shard)
    folder = path_to("1/report.json").parent
    with every_byte_survives():
        assert "is the input" in quantcheck("merge", 1, 2, "--report", folder, status=2).stderr


@by_every_path
@pytest.mark.parametrize("command", ["run", "mutate"])
def test_a_report_keeps_the_expected_failures(command, path_to):
    Path("in").mkdir()
    shutil.copy(SOURCE / "golden/samples/expected-failures.json", "in/report.json")
    options = ["--expect", "in/report.json", "--report", path_to("in/report.json").parent]
    with every_byte_survives():
        quantcheck(command, *CHEAP, *options, status=2)


@pytest.mark.parametrize(
    ("command", "name"), [*(("run", name) for name in REPORT_FILES), ("mutate", "stryker.json")]
)
def test_a_report_replaces_only_a_report(command, name):
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    for _ in range(2):
        quantcheck(command, *CHEAP, "--report", "out")
    assert Path("out/notes.txt").read_text() == "mine"
    Path("out", name).write_text("another tool's")
    with every_byte_survives():
        assert name in quantcheck(command, *CHEAP, "--report", "out", status=2).stderr


@pytest.fixture
def compare():
    generate("--out", "model")
    shutil.copytree("model", "original")
    return ["compare", "model", "original", "--report"]


@by_every_path
@pytest.mark.parametrize("folder", ["model", "original"])
def test_compare_writes_to_neither_checkpoint(compare, folder, path_to):
    Path(folder, "report.html").write_text("<title>quantcheck compare</title>")
    out = path_to(f"{folder}/report.html").parent
    with every_byte_survives():
        assert folder in quantcheck(*compare, out, status=2).stderr
    assert not Path(folder, "report.json").exists()


@pytest.mark.parametrize("name", ["report.json", "report.html"])
def test_a_comparison_replaces_only_a_comparison(compare, name):
    with every_byte_survives():
        for _ in range(2):
            quantcheck(*compare, "out")
    Path("out", name).write_text("another tool's")
    with every_byte_survives():
        assert name in quantcheck(*compare, "out", status=2).stderr


def test_a_saved_case_that_was_edited_is_kept():
    def saved():
        arguments = misbehaving("fail", "--suite", "moe.activation", "--seed", 1)
        return Path(failures(quantcheck_json(*arguments, status=1))[0]["file"])

    first = saved()
    assert saved() == first
    first.write_text(first.read_text().replace('"tokens": 2', '"tokens": 3'))
    with every_byte_survives():
        assert saved() != first


def mutate_source(work):
    options = ["--file", "src/kernels/silu.h", "--build", "./build.sh", "--impl", "./plugin.so"]
    quantcheck("mutate", "--source", *options, "--count", 1, "--work", work, status=(0, 1))


@pytest.mark.parametrize("copy", ["a folder", "a link to the tree", "the tree"])
def test_source_mutants_are_made_in_a_folder_of_their_own(copy, tmp_path, monkeypatch):
    tree = tmp_path / ("work/copy-1" if copy == "the tree" else "tree")
    tree.mkdir(parents=True)
    monkeypatch.chdir(tree)
    write_project()
    (tmp_path / "work").mkdir(exist_ok=True)
    if copy == "a folder":
        (tmp_path / "work/copy-1").mkdir()
        (tmp_path / "work/copy-1/build.sh").write_text("mine")
    elif copy == "a link to the tree":
        (tmp_path / "work/copy-1").symlink_to(tree)

    monkeypatch.chdir(tmp_path)
    with every_byte_survives():
        monkeypatch.chdir(tree)
        if copy == "the tree":
            options = ["--file", "src", "--impl", "./plugin.so", "--work", ".."]
            assert "holds the tree" in quantcheck("mutate", "--source", *options, status=2).stderr
        else:
            mutate_source(tmp_path / "work")
        monkeypatch.chdir(tmp_path)

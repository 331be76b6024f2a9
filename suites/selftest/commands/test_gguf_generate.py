"""`generate` for the GGUF layouts."""

from pathlib import Path

import pytest
from gguf_files import generate
from support import quantcheck, quantcheck_json

# The package cannot decode these two.
LAYOUTS = {row["id"] for row in quantcheck_json("list", "layouts")} - {"gguf-q1_0", "gguf-q2_0"}
TYPES = sorted(name.removeprefix("gguf-") for name in LAYOUTS if name.startswith("gguf-"))


@pytest.mark.parametrize("kind", TYPES)
def test_the_gguf_package_reads_what_is_generated(kind):
    gguf = pytest.importorskip("gguf")
    numpy = pytest.importorskip("numpy")
    load_file = pytest.importorskip("safetensors.numpy").load_file
    reader = gguf.GGUFReader(generate(kind))
    answers = load_file("model/expected/outputs.safetensors")
    matrices = [tensor for tensor in reader.tensors if tensor.tensor_type.name == kind.upper()]
    assert len(matrices) == len(answers) // 2 == 16
    for tensor in matrices:
        x = answers[f"{tensor.name}.input"].astype(numpy.float64)
        weights = gguf.dequantize(tensor.data, tensor.tensor_type).reshape(-1, x.shape[1])
        # The package rounds each weight to float32, and the answers are stored in it.
        allowed = 2.0**-23 * (abs(x) @ abs(weights.T))
        assert (abs(x @ weights.T - answers[f"{tensor.name}.output"]) <= allowed).all()


def test_generate_replaces_only_its_own_model():
    generate("q4_0")
    generate("q8_0")
    Path("real").mkdir()
    Path("real/model.gguf").write_text("kept")
    result = quantcheck("generate", "--layout", "gguf-q4_k", "--out", "real", status=2)
    assert "not empty" in result.stderr
    assert Path("real/model.gguf").read_text() == "kept"


def test_a_generated_model_is_listed_and_audits_clean():
    assert "gguf-q4_k" in {row["id"] for row in quantcheck_json("list", "layouts")}
    report = quantcheck_json("audit", generate("q4_k").parent)
    assert (report["findings"], report["quantized_modules"]) == ([], 16)

"""The ggml adapter, where ggml is installed."""

import pytest
from gguf_files import llama_quantize
from support import BUILD, quantcheck, quantcheck_json

pytestmark = pytest.mark.skipif(
    not (BUILD / "lib/quantcheck/ggml.so").exists(), reason="no ggml was found: run ci/setup ggml"
)


def test_every_product_passes_on_the_cpu():
    report = quantcheck_json("run", "--impl", "ggml", "--suite", "kquant")
    judged = {checked["id"] for checked in report["properties"] if checked["passed"]}
    products = [
        "matmul",
        "probes",
        "matmul_id",
        "experts",
        "corpus",
        "completion",
        "sizes",
        "fences",
    ]
    assert judged == {f"kquant.{name}" for name in products}
    layouts = {row["id"] for row in quantcheck_json("list", "layouts")}
    # Q2_0 is newer than some releases of ggml.
    types = {name.removeprefix("gguf-") for name in layouts if "gguf-" in name} - {"f16", "q2_0"}
    assert all(report["properties"][0]["edges"][f"type {name}"] for name in types)


@pytest.mark.parametrize(
    "mix", ["Q2_K", "Q4_1", "Q5_0", "Q5_1", "Q4_K_M", "IQ4_XS", "IQ4_NL", "IQ3_S", "TQ2_0"]
)
def test_what_llama_quantize_writes_is_judged_whole(mix):
    report = quantcheck_json("run", "--impl", "ggml", "--checkpoint", llama_quantize(mix))
    assert len(report["properties"]) == 2
    for checked in report["properties"]:
        assert (checked["passed"], checked["declined"]) == (checked["planned"], 0)


def test_repacking_can_be_turned_off():
    probes = ["run", "--impl", "ggml", "--suite", "kquant.probes"]
    assert quantcheck_json(*probes)["kernels"]["plain"] > 0
    assert quantcheck_json(*probes, "--set", "repack=0")["kernels"] == {}
    assert "0 or 1" in quantcheck(*probes, "--set", "repack=no", status=2).stderr


def test_an_absent_device_is_named_beside_those_present():
    result = quantcheck("run", "--impl", "ggml", "--set", "device=Absent0", status=77)
    assert "no device Absent0" in result.stderr
    assert "CPU" in result.stderr

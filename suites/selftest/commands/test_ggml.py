"""The ggml adapter, where ggml is installed."""

import pytest
from support import BUILD, quantcheck, quantcheck_json

pytestmark = pytest.mark.skipif(
    not (BUILD / "lib/quantcheck/ggml.so").exists(), reason="no ggml was found: run ci/setup ggml"
)


def test_every_product_passes_on_the_cpu():
    report = quantcheck_json("run", "--impl", "ggml", "--suite", "kquant")
    judged = {checked["id"] for checked in report["properties"] if checked["passed"]}
    products = ["matmul", "probes", "matmul_id", "experts", "corpus", "completion"]
    assert judged == {f"kquant.{name}" for name in products}


def test_an_absent_device_is_named_beside_those_present():
    result = quantcheck("run", "--impl", "ggml", "--set", "device=Absent0", status=77)
    assert "no device Absent0" in result.stderr
    assert "CPU" in result.stderr

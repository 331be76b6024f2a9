"""The audit agrees with the generator, which decides what stays float without matching any name."""

import json
import subprocess
from pathlib import Path

import pytest
from audit_models import audit, errors
from support import COMMAND, plugin, quantcheck, quantcheck_json

PARTIAL = {"some-shards", "some-experts"}


def listed(what):
    return [row["id"] for row in quantcheck_json("list", what)]


# GGUF has no exclude shapes, and tests of its own. An unpacked layout is in no file.
LAYOUTS = [
    name for name in listed("layouts") if not name.startswith(("float", "gguf-", "unpacked"))
]
SHAPES = listed("exclude-shapes")


def generate(layout, *options):
    """False if the layout's config cannot say that."""
    command = [COMMAND, "generate", "--layout", layout, *options, "--out", "model"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0 or "cannot" in result.stderr, result.stderr
    return result.returncode == 0


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_with_each_exclude_shape(layout):
    audited = 0
    for shape in SHAPES:
        if not generate(layout, "--exclude", shape):
            continue
        findings = audit("model", status=1 if shape in PARTIAL else 0)
        checks = {finding["check"] for finding in findings} - {
            "unmatched-entry",
            "unportable-entry",
        }
        assert checks == ({"partly-excluded"} if shape in PARTIAL else set()), shape
        audited += 1
    assert audited > 0


@pytest.mark.parametrize("family", listed("families"))
def test_each_family(family):
    assert generate("gpt-oss-mxfp4" if family == "gpt_oss" else "quark-mxfp4", "--family", family)
    assert audit("model") == []


@pytest.mark.parametrize("shape", ["exact-names", "fused-names", "expert-names", "patterns"])
def test_a_list_that_is_lost_is_missed(shape):
    quantcheck("generate", "--layout", "quark-mxfp4", "--exclude", shape, "--out", "model")
    config = json.loads(Path("model/config.json").read_text())
    config["quantization_config"]["exclude"] = []
    Path("model/config.json").write_text(json.dumps(config))
    assert any(".layers.1." in name and name.endswith("_proj") for name in errors("model"))


@pytest.mark.parametrize(
    ("shape", "bug", "module"),
    [
        ("fused-names", "quark-fused-name-exclude", ".layers.1."),
        ("expert-names", "quark-per-expert-exclude", ".layers.1.mlp.experts.0.gate_proj"),
    ],
)
def test_an_engine_that_misreads_a_right_config_is_an_error(shape, bug, module):
    quantcheck("generate", "--layout", "quark-mxfp4", "--exclude", shape, "--out", "model")
    assert audit("model", "--impl", "builtin") == []
    findings = audit("model", "--impl", "builtin", "--mutant", bug, status=1)
    assert {finding["check"] for finding in findings} == {"engine"}
    assert any(module in finding["module"] for finding in findings)
    assert "as quantized, but on disk it is float" in findings[0]["message"]


@pytest.mark.parametrize("family", listed("families"))
def test_the_built_in_loader_agrees_with_each_family(family):
    assert generate("gpt-oss-mxfp4" if family == "gpt_oss" else "fp8-block", "--family", family)
    assert audit("model", "--impl", "builtin") == []


def test_an_implementation_that_cannot_be_asked_is_unusable():
    assert generate("awq")
    message = quantcheck("audit", "model", "--impl", plugin("misbehaving"), status=2).stderr
    assert "does not offer loading.resolve" in message

"""Generated checkpoints whose values a test damages."""

import functools
import json
import struct
from pathlib import Path

from support import quantcheck, quantcheck_json
from tensor_files import read_raw, write_raw

NAN, INF = float("nan"), float("inf")
FORMATS = {"F64": "<d", "F32": "<f", "F16": "<e", "I32": "<i", "I8": "<b"}


def encoded(dtype, value):
    """For a type of one byte that Python lacks, the value is its code."""
    if dtype == "BF16":
        return struct.pack("<f", value)[2:]
    return struct.pack(FORMATS.get(dtype, "B"), value)


@functools.cache
def generated(layout, family):
    """The config's text, and the tensors."""
    # A MoE model must exclude its routers.
    exclude = ["--exclude", "none"] if family == "llama" else []
    options = "--layout", layout, "--family", family, *exclude, "--seed", 1
    quantcheck("generate", *options, "--out", "generated")
    tensors = {}
    for file in Path("generated").glob("model*.safetensors"):
        tensors |= read_raw(file)
    return Path("generated/config.json").read_text(), tensors


class Checkpoint:
    def __init__(self, layout, family="qwen3_moe"):
        config, tensors = generated(layout, "gpt_oss" if layout == "gpt-oss-mxfp4" else family)
        self.config, self.tensors = json.loads(config), dict(tensors)

    @property
    def settings(self):
        return self.config["quantization_config"]

    def names(self, ending):
        return sorted(name for name in self.tensors if name.endswith(ending))

    def last(self, ending):
        return self.names(ending)[-1]

    def add(self, name, dtype, shape, values):
        self.tensors[name] = dtype, shape, b"".join(encoded(dtype, value) for value in values)

    def put(self, name, position, *values):
        dtype, shape, raw = self.tensors[name]
        new = b"".join(encoded(dtype, value) for value in values)
        start = position * len(new) // len(values) % len(raw)
        self.tensors[name] = dtype, shape, raw[:start] + new + raw[start + len(new) :]

    def fill(self, name, value, expert=None):
        """The whole tensor, or one item of its first dimension."""
        dtype, shape, raw = self.tensors[name]
        one = encoded(dtype, value)
        size = len(raw) if expert is None else len(raw) // shape[0]
        start = size * (expert or 0)
        filled = raw[:start] + one * (size // len(one)) + raw[start + size :]
        self.tensors[name] = dtype, shape, filled

    def save(self):
        folder = Path("model")
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps(self.config))
        write_raw(folder / "model.safetensors", self.tensors)
        return folder


def findings(target, status):
    path = target.save() if isinstance(target, Checkpoint) else target
    return quantcheck_json("audit", path, status=status)["findings"]


def assert_clean(target):
    assert findings(target, 0) == []


def assert_found(target, check, tensor, *words, status=1):
    """That there is this one finding, about the tensor's module. Gives the other modules."""
    (finding,) = findings(target, status)
    assert finding["check"] == check, finding
    assert finding["module"]
    assert tensor.startswith(finding["module"]), finding
    for word in words:
        assert word in finding["message"]
    return finding.get("other_modules", [])

"""Small GGUF files, from `generate` or written byte by byte."""

import math
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from support import SOURCE, quantcheck

Q8_0, Q5_0, Q8_1, FUTURE = 8, 6, 9, 250
BLOCK_BYTES = {Q8_0: 34, Q5_0: 22, Q8_1: 36, FUTURE: 7}
MODEL = {"general.architecture": "llama", "llama.expert_count": 2}
GATE, UP, DOWN = (f"blk.0.ffn_{name}_exps.weight" for name in ("gate", "up", "down"))
EXPERTS = {GATE: [2, 64, 32], UP: [2, 64, 32], DOWN: [2, 32, 64]}


def text(value):
    return struct.pack("<Q", len(value)) + value.encode()


def write(shapes, keys=MODEL, kind=Q8_0, scale=0.01, version=3):
    """A file of blocks of 32, each with a float16 scale and then varied bytes."""
    header = b"GGUF" + struct.pack("<IQQ", version, len(shapes), len(keys))
    for key, value in keys.items():
        header += text(key)
        if isinstance(value, str):
            header += struct.pack("<I", 8) + text(value)
        elif isinstance(value, list):
            header += struct.pack(f"<IIQ{len(value)}I", 9, 4, len(value), *value)
        else:
            header += struct.pack("<II", 4, value)
    data = b""
    for name, shape in shapes.items():
        header += text(name)
        header += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape[::-1], kind, len(data))
        for _ in range(math.prod(shape) // 32):
            codes = ((len(data) + 37 * i) % 255 - 127 for i in range(BLOCK_BYTES[kind] - 2))
            data += struct.pack(f"<e{BLOCK_BYTES[kind] - 2}b", scale, *codes)
        data += bytes(-len(data) % 32)
    path = Path("made.gguf")
    path.write_bytes(header + bytes(-len(header) % 32) + data)
    return path


def generate(kind, out="model"):
    quantcheck("generate", "--layout", f"gguf-{kind}", "--out", out)
    return Path(out) / "model.gguf"


def llama_quantize(mix):
    tool = shutil.which("llama-quantize", path=SOURCE / ".cache/ggml/bin")
    if tool is None:
        pytest.skip("there is no llama-quantize: run ci/setup ggml")
    path = Path("quantized.gguf")
    subprocess.run([tool, generate("f16"), path, mix], check=True, capture_output=True)
    return path

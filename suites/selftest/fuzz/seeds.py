"""Writes the fuzzers' first inputs and their dictionary: seeds.py QUANTCHECK FOLDER.

The inputs are cut down from golden/ and from what the command writes, since short ones run faster.
"""

import json
import re
import struct
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parents[3]
GOLDEN = SOURCE / "golden"
SEPARATOR = b"\n====\n"
GGUF_HEADER_BYTES = 3000
READERS = ["references/formats", "references/model", "suites/tools/audit"]
TOKENS = [
    *("null", "true", "false", "NaN", "-Infinity", "[]", "{}", "[0]", "-1", "0.5", "1e999"),
    *(str(2**bits + offset) for bits in (16, 24, 31, 32, 40, 62, 63) for offset in (-1, 0)),
    *(".*", "(?!", "(?:", "(?<=", "(?P<a>", "{0,2}", "[^", "[!", "[[:alpha:]]", r"\d+", r"\E"),
    SEPARATOR.decode(),
]
PATTERNS = [
    "mlp.gate",
    "*.layers.[0-3].mlp.*",
    r".*mlp\.(gate|up)_proj$",
    r"^(?!.*attn)model\.layers\.\d{1,2}\..+",
    r"model.layers.[^2]+?.mlp.gates?_proj",
]


def joined(*parts: Any) -> bytes:
    return SEPARATOR.join(
        part if isinstance(part, bytes) else json.dumps(part, separators=(",", ":")).encode()
        for part in parts
    )


def quantcheck(*arguments: Any, check: bool = True) -> bytes:
    command = [sys.argv[1], *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=check).stdout


def listed(what: str) -> list[str]:
    return [entry["id"] for entry in json.loads(quantcheck("list", what, "--json"))]


def config_and_header(model: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    weights = (model / "model.safetensors").read_bytes()
    (length,) = struct.unpack_from("<Q", weights)
    return json.loads((model / "config.json").read_text()), json.loads(weights[8 : 8 + length])


def checkpoint_seeds(model: Path) -> Iterator[tuple[str, bytes]]:
    config, header = config_and_header(model)
    text_config = config.get("text_config", config)
    for key in text_config.keys() & {"num_experts", "num_local_experts", "n_routed_experts"}:
        text_config[key] = 1
    yield "configs", joined(config)
    settings = config.get("quantization_config", {})
    yield "configs", joined({**config, "quantization_config": None}, settings)

    wanted = r"^linear|layers\.1\.(mlp\.(experts\.(0|\D)|gate\.|router)|self_attn\.[qk]_proj)"
    if kept := {name: entry for name, entry in header.items() if re.search(wanted, name)}:
        yield "safetensors", joined(kept, config)
        if "linear.weight" in kept:
            index = {"weight_map": dict.fromkeys(kept, "model.safetensors")}
            yield "safetensors", joined(kept, config, index)


def generated_seeds(scratch: Path) -> Iterator[tuple[str, bytes]]:
    for layout in listed("layouts"):
        if layout.startswith(("float", "unpacked")):
            continue
        quantcheck("generate", "--layout", layout, "--out", scratch / layout)
        if layout.startswith("gguf"):
            yield "gguf", (scratch / layout / "model.gguf").read_bytes()[:GGUF_HEADER_BYTES]
        else:
            yield from checkpoint_seeds(scratch / layout)
    for shape in listed("exclude-shapes"):
        for layout in ("compressed-tensors-int4", "quark-mxfp4", "gptq-v1", "modelopt-nvfp4"):
            model = scratch / f"{layout}-{shape}"
            # Not every layout can hold every shape.
            quantcheck(
                "generate", "--layout", layout, "--exclude", shape, "--out", model, check=False
            )
            if model.exists():
                yield "configs", joined(json.loads((model / "config.json").read_text()))
                break


def golden_seeds() -> Iterator[tuple[str, bytes]]:
    for config in sorted(GOLDEN.glob("vectors/*/*/config.json")):
        yield from checkpoint_seeds(config.parent)
    yield "safetensors", (GOLDEN / "vectors/awq/gemm/model.safetensors").read_bytes()
    yield "gguf", (GOLDEN / "vectors/gguf/blocks.gguf").read_bytes()[:GGUF_HEADER_BYTES]
    for file in sorted(GOLDEN.glob("samples/**/*.json")):
        yield "cases", joined(json.loads(file.read_text()))

    records = [json.loads(file.read_text()) for file in sorted(GOLDEN.glob("bugs/*.json"))]
    yield "cases", joined({**records[0], "id": "input"})
    witnesses = {red["property"]: red["witness"] for record in records for red in record["red"]}
    for name, params in witnesses.items():
        case = {"format": "quantcheck-case", "version": 1, "property": name, "params": params}
        yield "cases", joined(case)


def code_object_seeds() -> Iterator[tuple[str, bytes]]:
    """A kernel alone, in a bundle, and in a compressed bundle."""
    source = "global int table[2], *global place = table; kernel void k(int x) { *place = x; }"
    compiler = (
        "clang-22 -xcl -cl-std=CL2.0 --target=amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib -o - -"
    )
    code = subprocess.check_output(compiler.split(), input=source.encode())
    name, magic = b"hipv4-amdgcn-amd-amdhsa--gfx942:xnack-", b"__CLANG_OFFLOAD_BUNDLE__"
    start = len(magic) + 32 + len(name)
    bundle = magic + struct.pack("<4Q", 1, start, len(code), len(name)) + name + code
    packed = zlib.compress(bundle)
    header = struct.pack("<4s2H3Q", b"CCOB", 3, 0, 32 + len(packed), len(bundle), 0)
    for seed in (code, bundle, header + packed):
        yield "code_objects", seed


def dictionary() -> str:
    """The words that the readers look for, as they stand in their source."""
    files = [file for folder in READERS for file in (SOURCE / folder).rglob("*.cpp")]
    words = {word for file in files for word in re.findall(r'"([\w.:-]{2,40})"', file.read_text())}
    tokens = sorted(words | {f'"{word}":' for word in words}) + TOKENS
    return "".join('"' + "".join(f"\\x{ord(c):02x}" for c in token) + '"\n' for token in tokens)


def main() -> None:
    out = Path(sys.argv[2])
    with tempfile.TemporaryDirectory() as scratch:
        seeds = [*golden_seeds(), *generated_seeds(Path(scratch)), *code_object_seeds()]
    seeds += [("patterns", joined(p.encode(), b"model.layers.1.mlp.gate_proj")) for p in PATTERNS]
    for number, (fuzzer, seed) in enumerate(seeds):
        (out / fuzzer).mkdir(parents=True, exist_ok=True)
        (out / fuzzer / f"seed-{number}").write_bytes(seed)
    (out / "dictionary").write_text(dictionary())


if __name__ == "__main__":
    main()

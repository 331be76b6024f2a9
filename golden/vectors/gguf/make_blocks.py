"""Writes blocks.gguf, which pins our GGUF reader, decoders and activation quantizers.

    python make_blocks.py LIBGGML_BASE

The gguf package writes the file and decodes the weights. It has no Q8_K or Q8_1, so ggml's own
library quantizes the activations. Made with gguf 0.19.0 and ggml 0.12.0.
"""

import ctypes
import sys
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

ROWS, COLS = 2, 512
# Where each block has a float16 scale. Random bytes there could be infinite.
HALF_SCALES = {
    Type.Q4_0: [0],
    Type.Q8_0: [0],
    Type.Q4_K: [0, 2],
    Type.Q5_K: [0, 2],
    Type.Q6_K: [208],
    Type.MXFP4: [],
    Type.Q3_K: [108],
}
# Values and bytes in a block. The package's table has 40 bytes for Q8_1, and ggml's has 36.
ACTIVATION_BLOCKS = {"q8_0": (32, 34), "q8_1": (32, 36), "q8_K": (256, 292)}


def random_blocks(kind: Type, random: np.random.Generator) -> NDArray[np.uint8]:
    values, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (ROWS * COLS // values, size), dtype=np.uint8)
    for at in HALF_SCALES[kind]:
        scales = random.normal(size=(len(blocks), 1)) * 2.0 ** random.integers(-18, 0)
        blocks[:, at : at + 2] = scales.astype(np.float16).view(np.uint8)
    if kind == Type.MXFP4:
        blocks[:, 0] = [0, 1, 2, *random.integers(3, 250, len(blocks) - 3)]
    return blocks.reshape(ROWS, -1)


def quantized(ggml: ctypes.CDLL, name: str, x: NDArray[np.float32]) -> NDArray[np.int8]:
    values, size = ACTIVATION_BLOCKS[name]
    blocks = np.zeros((len(x), COLS // values * size), dtype=np.int8)
    ggml[f"quantize_row_{name}_ref"](x.ctypes, blocks.ctypes, ctypes.c_int64(x.size))
    return blocks


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    ggml = ctypes.CDLL(sys.argv[1])
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(Path(__file__).with_name("blocks.gguf"), "vectors")
    writer.add_custom_alignment(64)
    writer.add_array("texts", ["one", "", "three"])
    writer.add_array("numbers", [1, 2, 3])
    writer.add_int16("vectors.negative", -2)
    for kind, (values, size) in gguf.GGML_QUANT_SIZES.items():
        writer.add_string(f"type.{kind.name.lower()}", f"{kind.value} {values} {size}")

    for kind in HALF_SCALES:
        blocks = random_blocks(kind, random)
        writer.add_tensor(kind.name.lower(), blocks, raw_dtype=kind)
        writer.add_tensor(f"{kind.name.lower()}.values", gguf.dequantize(blocks, kind))

    x = random.normal(size=(ROWS, COLS)).astype(np.float32)
    x[1, :256] = 0
    writer.add_tensor("activations", x)
    for name in ACTIVATION_BLOCKS:
        writer.add_tensor(f"activations.{name.lower()}", quantized(ggml, name, x))

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()

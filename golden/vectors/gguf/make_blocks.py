"""Writes blocks.gguf, which pins our GGUF reader, decoders and activation quantizers.

    python make_blocks.py LIBGGML_BASE

The gguf package writes the file, decodes the weights and gives the IQ types' codebooks. ggml's own
library decodes the types that the package cannot, and quantizes the activations.
Made with gguf 0.19.0 and ggml 0.21 (d99724f2).
"""

import ctypes
import sys
from pathlib import Path
from typing import cast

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
    Type.Q2_K: [80, 82],
    Type.Q4_1: [0, 2],
    Type.Q5_0: [0],
    Type.Q5_1: [0, 2],
    Type.TQ1_0: [52],
    Type.TQ2_0: [64],
    Type.NVFP4: [],
    Type.IQ1_S: [0],
    Type.IQ1_M: [],
    Type.IQ2_XXS: [0],
    Type.IQ2_XS: [0],
    Type.IQ2_S: [0],
    Type.IQ3_XXS: [0],
    Type.IQ3_S: [0],
    Type.IQ4_NL: [0],
    Type.IQ4_XS: [0],
}
CODEBOOKS = ["IQ1_S", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"]
# By their numbers, the types that only the library decodes. Each starts with its scale.
LIBRARY_TYPES = {"q1_0": 41, "q2_0": 42}
# Values and bytes in a block. The package's table has 40 bytes for Q8_1, and ggml's has 36.
ACTIVATION_BLOCKS = {"q8_0": (32, 34), "q8_1": (32, 36), "q8_K": (256, 292)}


def random_blocks(
    values: int, size: int, half_scales: list[int], random: np.random.Generator
) -> NDArray[np.uint8]:
    blocks = random.integers(0, 256, (ROWS * COLS // values, size), dtype=np.uint8)
    for at in half_scales:
        scales = random.normal(size=(len(blocks), 1)) * 2.0 ** random.integers(-18, 0)
        blocks[:, at : at + 2] = scales.astype(np.float16).view(np.uint8)
    return blocks


def add_package_type(writer: gguf.GGUFWriter, kind: Type, random: np.random.Generator) -> None:
    values, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random_blocks(values, size, HALF_SCALES[kind], random)
    if kind == Type.MXFP4:
        blocks[:, 0] = [0, 1, 2, *random.integers(3, 250, len(blocks) - 3)]
    if kind == Type.NVFP4:
        blocks[:6, 0] = [0, 1, 0x7E, 0x7F, 0x80, 0xFF]
    if kind == Type.IQ1_M:
        blocks[:, -1] &= 0xBF  # The top bit of the scale's exponent.
    rows = blocks.reshape(ROWS, -1)
    writer.add_tensor(kind.name.lower(), rows, raw_dtype=kind)
    writer.add_tensor(f"{kind.name.lower()}.values", gguf.dequantize(rows, kind))


def add_library_type(
    writer: gguf.GGUFWriter, ggml: ctypes.CDLL, name: str, random: np.random.Generator
) -> None:
    number = LIBRARY_TYPES[name]
    values, size = ggml.ggml_blck_size(number), ggml.ggml_type_size(number)
    blocks = random_blocks(values, size, [0], random).view(np.int8)
    decoded = np.zeros((ROWS, COLS), dtype=np.float32)
    ggml[f"dequantize_row_{name}"](blocks.ctypes, decoded.ctypes, ctypes.c_int64(decoded.size))
    writer.add_string(f"type.{name}", f"{number} {values} {size}")
    writer.add_tensor(name, blocks, raw_shape=decoded.shape, raw_dtype=cast("Type", number))
    writer.add_tensor(f"{name}.values", decoded)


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
        if kind.name.lower() not in LIBRARY_TYPES:
            writer.add_string(f"type.{kind.name.lower()}", f"{kind.value} {values} {size}")

    for kind in HALF_SCALES:
        add_package_type(writer, kind, random)
    for name in LIBRARY_TYPES:
        add_library_type(writer, ggml, name, random)
    for name in CODEBOOKS:
        decoder = getattr(gguf.quants, name)
        decoder.init_grid()
        codebook = decoder.grid.reshape(decoder.grid_shape).astype(np.int8)
        writer.add_tensor(f"{name.lower()}.codebook", codebook)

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

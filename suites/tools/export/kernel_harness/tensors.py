"""Tensors in files and in shared memory, with NumPy alone."""

from __future__ import annotations

import json
import mmap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

Array = Any

#: For each type: its name in safetensors, NumPy's type or one as wide, and a poison, which for a
#: float is a NaN.
TYPES = {
    "float64": ("F64", "f8", 0xFFF5A5A5A5A5A5A5),
    "float32": ("F32", "f4", 0xFFA5A5A5),
    "float16": ("F16", "f2", 0xFDA5),
    "bfloat16": ("BF16", "u2", 0xFFA5),
    "float8_e4m3fn": ("F8_E4M3", "u1", 0xFF),
    "float8_e4m3fnuz": ("F8_E4M3FNUZ", "u1", 0x80),
    "float8_e5m2": ("F8_E5M2", "u1", 0xFF),
    "float8_e8m0fnu": ("F8_E8M0", "u1", 0xFF),
    "int64": ("I64", "i8", 0xA5A5A5A5A5A5A5A5),
    "int32": ("I32", "i4", 0xA5A5A5A5),
    "int16": ("I16", "i2", 0xA5A5),
    "int8": ("I8", "i1", 0xA5),
    "uint64": ("U64", "u8", 0xA5A5A5A5A5A5A5A5),
    "uint32": ("U32", "u4", 0xA5A5A5A5),
    "uint16": ("U16", "u2", 0xA5A5),
    "uint8": ("U8", "u1", 0xA5),
    "bool": ("BOOL", "u1", 0xA5),
}


def bits_type(dtype: str) -> Any:
    return np.dtype(f"u{TYPES[dtype][1][1]}")


def view_in(memory: Any, dtype: str, shape: list[int], strides: list[int], offset: int) -> Array:
    bits = bits_type(dtype)
    return np.ndarray(shape, bits, memory, offset, [stride * bits.itemsize for stride in strides])


@dataclass
class Tensor:
    dtype: str
    shape: list[int]
    #: The elements as unsigned integers, or None for an output.
    bits: Array = None
    #: In elements. None: row-major.
    strides: list[int] | None = None

    def values(self) -> Array:
        """In one row, as float64."""
        bits = np.ascontiguousarray(self.bits).reshape(-1)
        with np.errstate(invalid="ignore"):
            if self.dtype == "bfloat16":
                return (bits.astype(np.uint32) << 16).view(np.float32).astype(np.float64)
            return bits.view(TYPES[self.dtype][1]).astype(np.float64)

    def codes(self, width: int, high_first: bool) -> Array:
        """Its bytes, as codes of that many bits."""
        data = np.ascontiguousarray(self.bits).reshape(-1).view(np.uint8)
        bits = np.unpackbits(data, bitorder="big" if high_first else "little")
        weights = 1 << np.arange(width)
        by_code = bits[: bits.size // width * width].reshape(-1, width)
        return by_code @ (weights[::-1] if high_first else weights)


@dataclass
class Tensors:
    tensors: dict[str, Tensor] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.tensors:
            raise AssertionError(f"there is no tensor named {name}")
        return self.tensors[name]

    def values(self, name: str) -> Array:
        return self[name].values()

    def codes(self, name: str, width: int, high_first: bool) -> Array:
        return self[name].codes(width, high_first)


def read_safetensors(path: Path) -> Tensors:
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    names = {stored: name for name, (stored, _, _) in TYPES.items()}
    file = Tensors()
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            dtype, (first, end) = names[entry["dtype"]], entry["data_offsets"]
            bits = np.frombuffer(data[start + first : start + end], bits_type(dtype))
            file.tensors[name] = Tensor(dtype, entry["shape"], bits.reshape(entry["shape"]))
    return file


def _aligned(count: int, alignment: int = 256) -> int:
    return -(-count // alignment) * alignment


class Guarded:
    """A tensor between bands of poison. An output starts as poison too.

    `page` is "after" or "before" to put an unmapped page on that side, in place of a band.
    """

    def __init__(self, name: str, tensor: Tensor, offset: int, page: str | None) -> None:
        self.name, self.tensor = name, tensor
        shape, self.width = tensor.shape, bits_type(tensor.dtype).itemsize
        row_major = [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
        self.strides = tensor.strides or row_major
        last = sum((size - 1) * stride for size, stride in zip(shape, self.strides, strict=True))
        span = 0 if 0 in shape else (last + 1) * self.width
        guard = _aligned(min(max(16 * self.width * (shape or [0])[-1], 1024), 1 << 20))
        self.start, self.size, self.fence = offset, _aligned(span) + 2 * guard, None
        if page == "after":
            self.size = guard + _aligned(span, 64)
            self.fence = _aligned(offset + self.size, mmap.PAGESIZE)
            self.start = self.fence - self.size
        elif page == "before":
            self.fence = _aligned(offset, mmap.PAGESIZE)
            self.start, self.size, guard = self.fence + mmap.PAGESIZE, self.size - guard, 0
        self.first = self.start + guard
        self.end = _aligned(self.start + self.size + (mmap.PAGESIZE if page == "after" else 0))
        # Bytes that are read may hold scales, and all ones is a NaN in each of their types.
        is_bytes = tensor.dtype == "uint8" and tensor.bits is not None
        self.poison = 0xFF if is_bytes else TYPES[tensor.dtype][2]

    def description(self) -> dict[str, Any]:
        return {
            "dtype": self.tensor.dtype,
            "shape": self.tensor.shape,
            "strides": self.strides,
            "offset": self.first,
            "storage_offset": self.start,
            "storage_bytes": self.size,
            "output": self.tensor.bits is None,
            "fence": self.fence,
        }

    def write(self, arena: mmap.mmap) -> None:
        self._storage(arena)[...] = self.poison
        if self.tensor.bits is not None:
            self._elements(arena)[...] = self.tensor.bits

    def take(self, arena: mmap.mmap) -> Tensor:
        """Its elements after a call, which must have written nowhere else."""
        bits = self._elements(arena).copy()
        self._elements(arena)[...] = self.poison
        if (self._storage(arena) != self.poison).any():
            raise AssertionError(f"it wrote outside {self.name}")
        if self.tensor.bits is not None and (bits != self.tensor.bits).any():
            raise AssertionError(f"it changed its input {self.name}")
        return Tensor(self.tensor.dtype, self.tensor.shape, bits)

    def require_written(self, output: Tensor) -> None:
        # Any byte can be a right answer in a one-byte integer.
        if self.width == 1 and not output.dtype.startswith("float"):
            return
        if count := np.count_nonzero(output.bits == self.poison):
            doubt = ", or made them NaN" if self.width == 1 else ""
            raise AssertionError(f"it left {count} elements of {self.name} unwritten{doubt}")

    def _elements(self, arena: mmap.mmap) -> Array:
        return view_in(arena, self.tensor.dtype, self.tensor.shape, self.strides, self.first)

    def _storage(self, arena: mmap.mmap) -> Array:
        """Where rows lie gigabytes apart, only each row with its bands."""
        rows, count = 1, self.size // self.width
        if self.tensor.shape and self.tensor.shape[0] > 1:
            with_bands = count - (self.tensor.shape[0] - 1) * self.strides[0]
            if self.strides[0] > with_bands:
                rows, count = self.tensor.shape[0], with_bands
        stride = self.strides[0] if rows > 1 else 0
        return view_in(arena, self.tensor.dtype, [rows, count], [stride, 1], self.start)

"""Just enough of safetensors for tests that must run with no library installed."""

import json
import math
import struct

FORMATS = {"F64": "d", "F32": "f", "F16": "e", "I64": "q", "I32": "i", "U8": "B"}


def read_raw(path):
    """name -> (dtype, shape, bytes)"""
    content = path.read_bytes()
    (length,) = struct.unpack_from("<Q", content)
    header = json.loads(content[8 : 8 + length])
    header.pop("__metadata__", None)
    data = content[8 + length :]
    return {
        name: (entry["dtype"], entry["shape"], data[slice(*entry["data_offsets"])])
        for name, entry in header.items()
    }


def write_raw(path, tensors):
    header, data = {}, bytearray()
    for name, (dtype, shape, raw) in tensors.items():
        header[name] = {
            "dtype": dtype,
            "shape": shape,
            "data_offsets": [len(data), len(data) + len(raw)],
        }
        data += raw
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def packed(dtype, shape, values):
    return dtype, shape, struct.pack(f"<{len(values)}{FORMATS[dtype]}", *values)


def values_of(tensor):
    dtype, shape, raw = tensor
    return struct.unpack(f"<{math.prod(shape)}{FORMATS[dtype]}", raw)


def relative_l2(actual, expected):
    return math.dist(actual, expected) / math.hypot(*expected)

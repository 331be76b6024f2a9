"""Runs a C plug-in through ctypes, as _worker.py runs a Python file. It follows plugin.h."""

from __future__ import annotations

import ctypes
import json
import mmap
import os
import resource
import signal
import socket
import time
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_double, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

import kernel_harness._interpreter as _interpreter
import kernel_harness._worker as _worker

Message = dict[str, Any]

#: DLPack's type code, and the number of bits.
TYPES = {
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    "bfloat16": (4, 16),
    "bool": (6, 8),
    "float8_e4m3fn": (10, 8),
    "float8_e4m3fnuz": (11, 8),
    "float8_e5m2": (12, 8),
    "float8_e8m0fnu": (14, 8),
}
CODES = {name: code | bits << 8 for name, (code, bits) in TYPES.items()}
STATUSES = {0: "ok", 1: "refused", 3: "device-lost"}
OPERATION = CFUNCTYPE(c_int32, c_void_p)


class CTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int32),
        ("ndim", c_int32),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("storage", c_void_p),
        ("storage_bytes", c_size_t),
    )


class Table:
    """A structure of its own size and then words, as qc_call and qc_registry are."""

    def __init__(self) -> None:
        self.message = ""
        self._alive: list[Any] = []

    def address_of(self, value: Any) -> int:
        self._alive.append(value)
        return ctypes.addressof(value)

    def text(self, value: str) -> int:
        return self.address_of(ctypes.create_string_buffer(os.fsencode(value)))

    def function(self, result: Any, *arguments: Any, does: Any) -> int | None:
        """`does` gets the arguments that follow the structure and a name, after that name."""
        self._alive.append(
            CFUNCTYPE(result, c_void_p, c_char_p, *arguments)(
                lambda _, name, *rest: does(os.fsdecode(name), *rest)
            )
        )
        return ctypes.cast(self._alive[-1], c_void_p).value

    def ending(self, status: int) -> int | None:
        def end(reason: str) -> int:
            self.message = reason
            return status

        return self.function(c_int32, does=end)

    def run(self, entry: Any, words: list[int | None]) -> Message:
        count = 1 + len(words)
        status = entry(self.address_of((c_void_p * count)(count * ctypes.sizeof(c_void_p), *words)))
        return {"status": STATUSES.get(status, "error"), "message": self.message}


class Plugin:
    def __init__(self, options: dict[str, str]) -> None:
        self._options = options
        self._operations: dict[str, int] = {}
        self._states: list[int | None] = [None]
        self._registry = Table()

    def start(self, library: str) -> Message:
        table = self._registry
        entry = OPERATION(("quantcheck_plugin_v1", ctypes.CDLL(library)))

        def option(name: str, fallback: int | None) -> int | None:
            return table.text(self._options[name]) if name in self._options else fallback

        words = [
            table.function(None, c_void_p, does=self._operations.__setitem__),
            table.function(None, c_char_p, does=lambda key, value: None),
            table.function(c_void_p, c_void_p, does=option),
            table.ending(1),
            table.ending(2),
        ]
        return table.run(entry, words) | {"operations": list(self._operations)}

    def answer(self, request: Message) -> Message:
        table = Table()
        arena = mmap.mmap(_worker.ARENA_DESCRIPTOR, 0)
        base = table.address_of(ctypes.c_char.from_buffer(arena))
        attributes = request["attributes"]
        reply: Message = {"facts": {}, "handle": 0, "tensors": {}}
        free_offset = request["free_offset"]

        def tensor(name: str) -> int | None:
            if not (each := request["tensors"].get(name)):
                return None
            shape, strides = ((c_int64 * len(each[k]))(*each[k]) for k in ("shape", "strides"))
            place = (base + each["offset"], CODES[each["dtype"]], len(shape), shape, strides)
            storage = (base + each["storage_offset"], each["storage_bytes"])
            return table.address_of(CTensor(*place, *storage))

        def attribute(kind: type, convert: Any) -> Any:
            return lambda name, fallback: (
                convert(attributes[name]) if isinstance(attributes.get(name), kind) else fallback
            )

        def give(name: str, pointer: Any) -> None:
            nonlocal free_offset
            given = pointer.contents
            dtype = next(each for each, code in CODES.items() if code == given.dtype)
            shape, strides = given.shape[: given.ndim], given.strides[: given.ndim]
            last = sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
            data = ctypes.string_at(
                given.data, 0 if 0 in shape else (last + 1) * TYPES[dtype][1] // 8
            )
            os.pwrite(_worker.ARENA_DESCRIPTOR, data, free_offset)
            reply["tensors"][name] = {
                "dtype": dtype,
                "shape": shape,
                "strides": strides,
                "offset": free_offset,
            }
            free_offset += len(data)

        def fact(name: str, value: bytes) -> None:
            reply["facts"][name] = os.fsdecode(value)

        @CFUNCTYPE(None, c_void_p, c_void_p, c_void_p)  # type: ignore[untyped-decorator]
        def keep(_call: int, state: int | None, _release: int | None) -> None:
            reply["handle"] = len(self._states)
            self._states.append(state)

        words = [
            self._states[request["handle"]],
            table.function(c_void_p, does=tensor),
            table.function(c_int64, c_int64, does=attribute(int, int)),
            table.function(c_double, c_double, does=attribute(float, float)),
            table.function(c_void_p, c_void_p, does=attribute(str, table.text)),
            table.function(None, POINTER(CTensor), does=give),
            table.function(None, c_char_p, does=fact),
            ctypes.cast(keep, c_void_p).value,
            *map(table.ending, (1, 2, 3)),
        ]
        fences = [each["fence"] for each in request["tensors"].values()]
        with _worker._fenced(arena, [page for page in fences if page is not None]):
            ending = table.run(OPERATION(self._operations[request["operation"]]), words)
        if request["watched"]:
            at_return = _worker._outputs_in(arena, request)
            time.sleep(_worker.WATCH_SECONDS)
            if at_return != _worker._outputs_in(arena, request):
                return {"status": "late-write", "message": "an output changed after the return"}
        return reply | ending


def main(library: str, settings: list[str]) -> None:
    ctypes.CDLL(None).prctl(_worker.PR_SET_PDEATHSIG, signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.set_inheritable(_worker.SOCKET_DESCRIPTOR, False)
    stream = socket.socket(fileno=_worker.SOCKET_DESCRIPTOR).makefile("rw", encoding="utf-8")

    def send(message: Message) -> None:
        print(json.dumps(message), file=stream, flush=True)

    plugin = Plugin(dict(setting.partition("=")[::2] for setting in settings))
    try:
        if _interpreter.ARCHITECTURE:
            _interpreter.Interpreter(send)
        send(plugin.start(library))
    except (OSError, AttributeError) as error:
        send({"status": "error", "message": str(error)})
    for line in stream:
        send(plugin.answer(json.loads(line)))

"""The interpreter of AMD machine code, as this process's HIP runtime. See docs/emulate.md."""

from __future__ import annotations

import contextlib
import ctypes
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any, ClassVar

from quantcheck._implementation import Unavailable

#: What --emulate names, or "".
ARCHITECTURE = os.environ.get("QUANTCHECK_EMULATE", "")

# These follow kernels-under-test/interpreter/interpreter.h.
STOPS = {1: "unsupported", 2: "fault", 3: "hang"}
StopHandler = ctypes.CFUNCTYPE(None, c_int, c_char_p, c_void_p)
CountVisitor = ctypes.CFUNCTYPE(None, c_char_p, c_char_p, c_uint64, c_void_p)
# HIP's HIP_LAUNCH_PARAM_ markers.
BUFFER_POINTER, BUFFER_SIZE, END = 1, 2, 3


class Interpreter:
    #: The worker's own, under --emulate.
    running: ClassVar[Interpreter]

    def __init__(self, send: Callable[[dict[str, str]], None]) -> None:
        """`send` gets a notice as soon as a kernel or a runtime call is stopped.

        The runner then ignores what the implementation makes of the error.
        """
        try:
            self._hip = ctypes.CDLL(os.environ["QUANTCHECK_INTERPRETER"], ctypes.RTLD_GLOBAL)
        except OSError as error:
            raise Unavailable(str(error)) from error
        self._hip.qc_interpreter_start.restype = self._hip.hipGetErrorString.restype = c_char_p
        if obstacle := self._hip.qc_interpreter_start(ARCHITECTURE.encode()):
            raise Unavailable(obstacle.decode())

        def notify(stop: int, message: bytes, _context: int) -> None:
            send({"stop": STOPS[stop], "message": message.decode(errors="replace")})

        self._handler = StopHandler(notify)
        self._hip.qc_interpreter_on_stop(self._handler, None)
        Interpreter.running = self

    def end_call(self) -> dict[str, int]:
        """Lets kernels run again after a stop. Gives the instructions since the last call."""
        self._hip.qc_interpreter_take_stop(None)
        counts: Counter[str] = Counter()

        def add(_kernel: bytes, mnemonic: bytes, count: int, _context: int) -> None:
            counts[mnemonic.decode()] += count

        self._hip.qc_interpreter_take_counts(CountVisitor(add), None)
        return counts

    @contextlib.contextmanager
    def sharing(self, tensors: Iterable[Any]) -> Iterator[None]:
        """Lets kernels reach the storage of these PyTorch tensors, and no other host memory."""
        storages = [tensor.untyped_storage() for tensor in tensors]
        spans = {(each.data_ptr(), each.nbytes()) for each in storages if each.nbytes()}
        for address, size in spans:
            self._hip.qc_interpreter_register_memory(c_void_p(address), c_size_t(size))
        try:
            yield
        finally:
            for address, _ in spans:
                self._hip.qc_interpreter_unregister_memory(c_void_p(address))

    def load(self, code_object: bytes, kernel: str) -> tuple[c_void_p, c_void_p]:
        """The module, and that kernel of it."""
        module, function = c_void_p(), c_void_p()
        self._call("hipModuleLoadData", ctypes.byref(module), code_object)
        self._call("hipModuleGetFunction", ctypes.byref(function), module, kernel.encode())
        return module, function

    def launch(
        self,
        function: c_void_p,
        grid: Sequence[int],
        threads: int,
        shared_bytes: int,
        arguments: list[bytes] | bytes,
    ) -> None:
        """Runs a kernel to its end. The arguments come one by one, or laid out in one block."""
        sizes = map(c_uint, (*grid, threads, 1, 1, shared_bytes))
        if isinstance(arguments, list):
            pointers = (c_char_p * len(arguments))(*arguments)
            self._call("hipModuleLaunchKernel", function, *sizes, None, pointers, None)
            return
        block, size = ctypes.create_string_buffer(arguments), c_size_t(len(arguments))
        extra = (c_void_p * 5)(
            BUFFER_POINTER, ctypes.addressof(block), BUFFER_SIZE, ctypes.addressof(size), END
        )
        self._call("hipModuleLaunchKernel", function, *sizes, None, None, extra)

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._hip, name)(*arguments):
            self._hip.hipGetLastError()
            raise RuntimeError(f"{name}: {self._hip.hipGetErrorString(status).decode()}")

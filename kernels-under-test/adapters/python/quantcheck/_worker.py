"""The process in which a Python implementation runs. docs/architecture.md gives its messages."""

from __future__ import annotations

import contextlib
import ctypes
import importlib.util
import json
import mmap
import os
import resource
import signal
import socket
import sys
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from quantcheck import _implementation as api
from quantcheck._interpreter import ARCHITECTURE, Interpreter
from quantcheck._launches import LAUNCHES
from quantcheck._tensors import Library, library_named

SOCKET_DESCRIPTOR = 3
ARENA_DESCRIPTOR = 4
PR_SET_PDEATHSIG = 1
PROT_NONE = 0
WATCH_SECONDS = 0.01

Message = dict[str, Any]


def _error(error: BaseException) -> Message:
    """With the traceback, less the frames that only lead into the user's code."""
    if isinstance(error, api.Misuse):
        return {"status": "error", "message": str(error)}
    frames = error.__traceback__
    while frames and frames.tb_next and _is_plumbing(frames.tb_frame.f_code.co_filename):
        frames = frames.tb_next
    lines = traceback.format_exception(type(error), error, frames)
    return {"status": "error", "message": "".join(lines).rstrip()}


def _is_plumbing(file: str) -> bool:
    return file in (__file__, importlib.__file__) or file.startswith("<frozen ")


def _load(target: str) -> api.Implementation:
    if target.endswith(".py"):
        sys.path.insert(0, str(Path(target).parent))
        # Registered as a module, because Triton and dataclasses look their definitions up.
        spec = importlib.util.spec_from_file_location("__quantcheck_implementation__", target)
        assert spec and spec.loader
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])
    else:
        importlib.import_module(f"quantcheck._adapters.{target.replace('-', '_')}")
    if len(api.created) != 1:
        raise api.Misuse(f"it makes {len(api.created)} quantcheck.Implementation objects, not one")
    if unknown := api.options.keys() - api.options_asked_for:
        raise api.no_such("option", min(unknown), api.options_asked_for)
    implementation = api.created[0]
    for operation in api.withdrawn:
        implementation._operations.pop(operation, None)
    if api.withdrawn and not implementation._operations:
        reasons = "\n".join(f"  {name}: {reason}" for name, reason in api.withdrawn.items())
        raise api.Misuse(f"every operation is withdrawn:\n{reasons}")
    return implementation


def _load_emulated(target: str, interpreter: Interpreter) -> api.Implementation:
    """With its tensors on the CPU, and its Triton kernels on the interpreter."""
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ["HIP_VISIBLE_DEVICES"] = ""
    os.environ.pop("TRITON_INTERPRET", None)
    if not importlib.util.find_spec("torch"):
        return _load(target)
    from quantcheck._emulated_torch import GpuOnCpu, describe_gpu

    describe_gpu()
    if importlib.util.find_spec("triton"):
        from quantcheck._triton_driver import install

        install(interpreter)
    # It lasts as long as the worker.
    mode = GpuOnCpu(interpreter).__enter__()
    implementation = _load(target)
    mode.claims_gpu = implementation._device != "cpu"
    implementation._device = "cpu"
    return implementation


@contextlib.contextmanager
def _fenced(arena: mmap.mmap, pages: Sequence[int]) -> Iterator[None]:
    """Touching a page at one of these offsets ends the process."""

    def protect(access: int) -> None:
        for page in pages:
            address = ctypes.byref(ctypes.c_char.from_buffer(arena, page))
            ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), access)

    protect(PROT_NONE)
    try:
        yield
    finally:
        protect(mmap.PROT_READ | mmap.PROT_WRITE)


def _outputs_in(arena: mmap.mmap, request: Message) -> dict[str, bytes]:
    return {
        name: arena[each["storage_offset"] : each["storage_offset"] + each["storage_bytes"]]
        for name, each in request["tensors"].items()
        if each["output"]
    }


class Worker:
    def __init__(self, implementation: api.Implementation) -> None:
        self._implementation = implementation
        self._library: Library = library_named(implementation._tensors, implementation._device)
        self._states: list[Any] = []
        self._arena = mmap.mmap(-1, 1)

    def greeting(self) -> Message:
        return {
            "status": "ok",
            "operations": list(self._implementation._operations),
            "withdrawn": api.withdrawn,
            "declarations": self._library.describe_device() | self._implementation._declarations,
        }

    def answer(self, request: Message) -> Message:
        if request["operation"] == "release":
            self._states.clear()
            return {"status": "ok"}
        # A call that fails has its facts too, for the test that `export` makes of it.
        facts: dict[str, str] = {}
        return self._outcome_of(request, facts) | {"facts": facts}

    def _outcome_of(self, request: Message, facts: dict[str, str]) -> Message:
        try:
            return self._run(request, facts)
        except api.Refusal as refusal:
            return {"status": "refused", "message": str(refusal)}
        except api.Skip as skip:
            return {"status": "skipped", "message": str(skip)}
        except api.DeviceLost as loss:
            return {"status": "device-lost", "message": str(loss)}
        except Exception as error:
            if self._library.device_has_faulted():
                # The case is then a crash, and the next one gets a new worker.
                print(_error(error)["message"], file=sys.stderr)
                os.abort()
            return _error(error)

    def _run(self, request: Message, facts: dict[str, str]) -> Message:
        arena = self._map(request["free_offset"])
        views = {name: self._library.view(arena, each) for name, each in request["tensors"].items()}
        tensors = {name: tensor for name, (tensor, _) in views.items()}
        state = self._states[request["handle"] - 1] if request["handle"] else None
        call = api.Call(request["attributes"] | tensors, state, facts)

        given: dict[str, Any] = {}

        def run() -> None:
            returned = self._implementation._operations[request["operation"]](call)
            results = returned if isinstance(returned, Mapping) else {"output": returned}
            for name, result in results.items():
                if result is None:
                    continue
                if request["tensors"].get(name, {}).get("output"):
                    self._fill(name, tensors[name], result)
                else:
                    given[name] = result

        def outputs_now() -> dict[str, bytes]:
            for _, copy_back in views.values():
                copy_back()
            return _outputs_in(arena, request) if request["watched"] else {}

        fences = [each["fence"] for each in request["tensors"].values()]
        with _fenced(arena, [page for page in fences if page is not None]):
            if "launch" in call and self._implementation._device != "cpu":
                LAUNCHES[call["launch"]](run, list(tensors.values()))
            else:
                run()
        if at_return := outputs_now():
            time.sleep(WATCH_SECONDS)
            self._library.device_has_faulted()
            for name, later in outputs_now().items():
                if later != at_return[name]:
                    message = f"{name} changed after the call had returned"
                    return {"status": "late-write", "message": message}

        self._states += call._kept
        return {
            "status": "ok",
            "handle": len(self._states) if call._kept else 0,
            "tensors": self._give(given, request["free_offset"]),
        }

    def _fill(self, name: str, output: Any, result: Any) -> None:
        """Never converts or broadcasts: that would hide a wrong type or shape."""
        wanted, got = (f"{self._library.type_name(t)} {list(t.shape)}" for t in (output, result))
        if wanted != got:
            raise api.Misuse(f"returned {name} as {got}, and it should be {wanted}")
        if result is not output:
            output[...] = result

    def _give(self, tensors: Mapping[str, Any], offset: int) -> Message:
        descriptions = {}
        for name, tensor in tensors.items():
            exported = self._library.export(tensor)
            end = offset + exported.memory.nbytes
            self._map(end)[offset:end] = exported.memory
            descriptions[name] = {
                "dtype": exported.dtype,
                "shape": list(exported.shape),
                "strides": list(exported.strides),
                "offset": offset,
            }
            offset = end
        return descriptions

    def _map(self, size: int) -> mmap.mmap:
        """The arena, at least this large. An old mapping lives as long as a tensor in it does."""
        if size > len(self._arena):
            if size > os.fstat(ARENA_DESCRIPTOR).st_size:
                os.ftruncate(ARENA_DESCRIPTOR, size)
            self._arena = mmap.mmap(ARENA_DESCRIPTOR, 0)
        return self._arena


def main(arguments: Sequence[str]) -> None:
    """The arguments are a file or an adapter's name, a checkout or "", and NAME=VALUE options."""
    target, checkout, *settings = arguments
    # A hung worker must not outlive the run, and an engine's children must not hold the socket.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.set_inheritable(SOCKET_DESCRIPTOR, False)
    stream = socket.socket(fileno=SOCKET_DESCRIPTOR).makefile("rw", encoding="utf-8")

    def send(message: Message) -> None:
        stream.write(json.dumps(message) + "\n")
        stream.flush()

    if checkout:
        # SGLang keeps its package under python/.
        sys.path[:0] = [checkout, str(Path(checkout, "python"))]
    for setting in settings:
        name, _, api.options[name] = setting.partition("=")
    interpreter = None

    def reply(message: Message) -> None:
        send(message | {"instructions": interpreter.end_call()} if interpreter else message)

    try:
        interpreter = Interpreter(send) if ARCHITECTURE else None
        worker = Worker(_load_emulated(target, interpreter) if interpreter else _load(target))
        reply(worker.greeting())
    except api.Unavailable as reason:
        send({"status": "refused", "message": str(reason)})
    except Exception as error:
        send(_error(error))
    else:
        for line in stream:
            reply(worker.answer(json.loads(line)))

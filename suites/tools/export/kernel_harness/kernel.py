"""Calls the code under test in a process of its own, and judges what it gives.

A crash or a hang is then a failure like any other. kernel.hpp has the same functions in C++.
"""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import json
import mmap
import os
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from kernel_harness.tensors import Array, Guarded, Tensor, Tensors, read_safetensors, view_in

#: Importing an engine can take far longer than any call.
LEAST_START_SECONDS = 300
START = "import runpy, sys; sys.path[0] = sys.argv.pop(1); runpy.run_module('kernel_harness')"


class Data:
    """The files beside a test whose names begin with `name`."""

    def __init__(self, test: str, name: str) -> None:
        self._folder, self._name = Path(test).resolve().parent, name

    def beside(self, path: str) -> str:
        return str(self._folder / path)

    def path(self, kind: str) -> str:
        return self.beside(f"{self._name}.{kind}")

    def file(self, kind: str) -> Tensors:
        return read_safetensors(Path(self.path(f"{kind}.safetensors")))


@dataclasses.dataclass
class Reply(Tensors):
    handle: int = 0
    facts: dict[str, str] = dataclasses.field(default_factory=dict)


class Call:
    """One request. `loaded` is the reply of the call that kept its state."""

    def __init__(self, operation: str, loaded: Reply | None = None) -> None:
        self.operation, self.handle = operation, loaded.handle if loaded else 0
        self.settings: dict[str, Any] = {}
        self.tensors: dict[str, Tensor] = {}
        self.page: str | None = None
        self.is_watched = False

    def attributes(self, values: dict[str, Any]) -> Call:
        self.settings |= values
        return self

    def folder(self, name: str, path: str) -> Call:
        if not os.path.isdir(path):
            raise FileNotFoundError(path)
        return self.attributes({name: path})

    def inputs(self, file: Tensors) -> Call:
        self.tensors |= file.tensors
        return self

    def input_from(self, name: str, reply: Reply, tensor: str) -> Call:
        """With the strides that it has."""
        self.tensors[name] = dataclasses.replace(reply[tensor])
        return self

    def repeat(self, name: str, times: int) -> Call:
        """Along the first dimension."""
        bits = np.concatenate([self.tensors[name].bits] * times)
        self.tensors[name] = Tensor(self.tensors[name].dtype, list(bits.shape), bits)
        return self

    def output(self, name: str, dtype: str, shape: list[int]) -> Call:
        self.tensors[name] = Tensor(dtype, shape)
        return self

    def strides(self, name: str, strides: list[int]) -> Call:
        self.tensors[name].strides = strides
        return self

    def page_after(self) -> Call:
        """A read past the end of a tensor crashes."""
        self.page = "after"
        return self

    def page_before(self) -> Call:
        self.page = "before"
        return self

    def watched(self) -> Call:
        """Its outputs must not change once it has returned."""
        self.is_watched = True
        return self


class Stopped(AssertionError):
    """An operation refused, or ended in an error."""

    def __init__(self, operation: str, status: str, message: str) -> None:
        super().__init__(f"{operation}: {status}: {message}")
        self.operation, self.status = operation, status


def pick(values: Array, positions: Array) -> Array:
    return values[positions.astype(np.int64)]


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


class Kernel:
    """A library, a Python file, or an engine's adapter by its name. Use it in a `with`."""

    def __init__(self, target: str, timeout: float, checkout: str = "") -> None:
        if checkout and not os.path.isdir(checkout):
            raise FileNotFoundError(f"{checkout} is no folder; set KERNEL_UNDER_TEST")
        is_adapter = re.fullmatch(r"[\w-]+", target)
        self._arguments = [target if is_adapter else os.path.abspath(target), checkout]
        self._timeout = timeout
        self._environment = dict(os.environ)
        self._checks = 0

    def option(self, name: str, value: str) -> Kernel:
        self._arguments.append(f"{name}={value}")
        return self

    def variable(self, name: str, value: str) -> Kernel:
        self._environment[name] = value
        return self

    def default_variable(self, name: str, value: str) -> Kernel:
        self._environment.setdefault(name, value)
        return self

    def __enter__(self) -> Kernel:
        with contextlib.ExitStack() as stack:
            self._socket, theirs = map(stack.enter_context, socket.socketpair())
            self._lines = stack.enter_context(self._socket.makefile("rb"))
            # Some builds of Python lack os.memfd_create.
            self._arena = ctypes.CDLL(None).memfd_create(b"arena", 0)
            os.set_inheritable(self._arena, False)
            stack.callback(os.close, self._arena)
            descriptors = [theirs.fileno(), self._arena]
            start = [sys.executable, "-uB", "-c", START, str(Path(__file__).parents[1])]
            self._process = stack.enter_context(
                subprocess.Popen(
                    [*start, *map(str, descriptors), *self._arguments],
                    env=self._environment,
                    pass_fds=descriptors,
                )
            )
            stack.callback(self._process.kill)
            theirs.close()
            greeting = self._receive("its start", max(self._timeout, LEAST_START_SECONDS))
            _require(greeting["status"] == "ok", f"it cannot start: {greeting.get('message')}")
            self._operations = greeting["operations"]
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._cleanup.close()
        _require(error or self._checks, "the test checked nothing")

    def call(self, call: Call) -> Reply:
        _require(call.operation in self._operations, f"it does not offer {call.operation}")
        placed: list[Guarded] = []
        for name, tensor in call.tensors.items():
            placed.append(Guarded(name, tensor, placed[-1].end if placed else 0, call.page))
        used = placed[-1].end if placed else 0
        os.ftruncate(self._arena, max(used, os.fstat(self._arena).st_size, mmap.PAGESIZE))
        arena = mmap.mmap(self._arena, 0)
        for each in placed:
            each.write(arena)
        request = {
            "operation": call.operation,
            "handle": call.handle,
            "attributes": call.settings,
            "tensors": {each.name: each.description() for each in placed},
            "watched": call.is_watched,
            "free_offset": used,
        }
        self._socket.sendall(json.dumps(request).encode() + b"\n")
        answer = self._receive(call.operation, self._timeout)

        arena = mmap.mmap(self._arena, 0)
        taken = [each.take(arena) for each in placed]
        if answer["status"] != "ok":
            raise Stopped(call.operation, answer["status"], answer["message"])
        reply = Reply(handle=answer["handle"], facts=answer["facts"])
        for each, tensor in zip(placed, taken, strict=True):
            if each.tensor.bits is None:
                each.require_written(tensor)
                reply.tensors[each.name] = tensor
        for name, given in answer["tensors"].items():
            bits = view_in(arena, **given).copy()
            reply.tensors[name] = Tensor(given["dtype"], given["shape"], bits, given["strides"])
        return reply

    def _receive(self, operation: str, timeout: float) -> Any:
        self._socket.settimeout(timeout)
        try:
            line = self._lines.readline()
        except TimeoutError:
            raise AssertionError(f"{operation} gave no answer in {timeout:g} s") from None
        except ConnectionResetError:
            line = b""
        if not line:
            raise AssertionError(f"it crashed in {operation}, with status {self._process.wait()}")
        message = json.loads(line)
        _require("stop" not in message, f"{operation} was stopped: {message.get('message')}")
        return message

    @contextlib.contextmanager
    def may_stop(self, refusing: list[str], failing: list[str]) -> Iterator[None]:
        """The block also passes if one of these operations refuses, or ends in an error."""
        try:
            yield
        except Stopped as stop:
            allowed = {"refused": refusing, "error": failing}.get(stop.status, [])
            if stop.operation not in allowed and "*" not in allowed:
                raise
            self._checks += 1

    @contextlib.contextmanager
    def must_stop(self, refusing: list[str], failing: list[str]) -> Iterator[None]:
        with self.may_stop(refusing, failing):
            yield
            raise AssertionError("it accepted what it should have refused")

    def expect_within(self, name: str, actual: Array, file: Tensors) -> None:
        """Each value is within `bound` of `expected`. Where the inputs repeat, so do those."""
        expected, bound = file.values("expected"), file.values("bound")
        self._check(actual.size and actual.size % expected.size == 0, f"{name} has another size")
        actual = actual.reshape(-1, expected.size)
        with np.errstate(invalid="ignore"):
            right = np.isfinite(actual) & (np.abs(actual - expected) <= bound)
        if not right.all():
            repeat, first = np.argwhere(~right)[0]
            row, column = divmod(first, file["expected"].shape[-1])
            raise AssertionError(
                f"{np.count_nonzero(~right)} of {actual.size} elements of {name} are wrong. "
                f"At [{row}, {column}]: expected {expected[first]:.6g}, "
                f"got {actual[repeat, first]:.6g}, allowed {bound[first]:.3g} either way"
            )

    def expect_same(self, name: str, actual: Array, expected: Array) -> None:
        self._check(np.array_equal(actual, expected), f"there is a difference in {name}")

    def expect_choices(
        self, reply: Reply, choices: str, weights: str, file: Tensors, rest_unchosen: bool
    ) -> None:
        """Each row chooses different places. Their weights, added up by `columns`, are judged."""
        rows, places = file["columns"].shape
        chosen = reply.values(choices).astype(np.int64).reshape(reply[choices].shape)
        for row, own in enumerate(chosen.tolist()):
            valid = len(set(own)) == len(own) and min(own) >= 0 and max(own) < places
            unchosen = row >= rows and rest_unchosen
            self._check(set(own) == {-1} if unchosen else valid, f"row {row} chose {own}")
        row_of = np.arange(rows)[:, None]
        columns = file.values("columns").astype(np.int64).reshape(rows, places)
        table = np.zeros((rows, places))
        added = reply.values(weights).reshape(chosen.shape)[:rows]
        np.add.at(table, (row_of, columns[row_of, chosen[:rows]]), added)
        self.expect_within(weights, table.reshape(-1), file)

    def expect_layout(
        self, reply: Reply, name: str, dtype: str, shape: list[int], strides: list[int]
    ) -> None:
        """No strides mean any. That of a dimension of size 1 moves nothing."""
        given = reply[name]
        self._check(
            (given.dtype, given.shape) == (dtype, shape),
            f"{name} is {given.dtype} {given.shape}, and should be {dtype} {shape}",
        )
        for size, has, wanted in zip(shape, given.strides or [], strides, strict=False):
            _require(
                size == 1 or has == wanted, f"{name} has strides {given.strides}, not {strides}"
            )

    def expect_facts(self, reply: Reply, patterns: dict[str, str]) -> None:
        for name, pattern in patterns.items():
            fact = reply.facts.get(name)
            matches = fact is not None and re.fullmatch(pattern, " ".join(fact.split()))
            self._check(matches, f"{name} is {fact!r}, and should match {pattern!r}")

    def expect_growth(self, before: Reply, after: Reply, grows: dict[str, bool]) -> None:
        for name, wanted in grows.items():
            growth = int(after.facts[name]) - int(before.facts[name])
            self._check(growth > 0 if wanted else growth == 0, f"the count {name} grew by {growth}")

    def _check(self, holds: Any, otherwise: str) -> None:
        _require(holds, otherwise)
        self._checks += 1

"""What the author of an implementation uses."""

from __future__ import annotations

import difflib
import functools
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeVar

Operation = Callable[["Call"], Any]
_OperationT = TypeVar("_OperationT", bound=Operation)

# The worker sets the first before it runs the user's file, and reads the others afterwards.
options: dict[str, str] = {}
options_asked_for: set[str] = set()
created: list[Implementation] = []
#: The operations that an adapter cannot offer on this version of its engine, and why.
withdrawn: dict[str, str] = {}


class Refusal(Exception):
    """Raise this in an operation, for a case that is not supported. Any other is an error."""


class Unavailable(Exception):
    """Raise this while the file loads, if this machine cannot run it. quantcheck exits 77."""


class DeviceLost(Exception):
    """Raise this in an operation, if the GPU has stopped answering through no fault of a kernel."""


class Misuse(Exception):
    """A mistake in using this package, which needs no traceback."""


class Skip(Exception):
    """An adapter's: the user pinned another kernel than this case's, so it is not judged."""


def no_such(kind: str, name: str, known: Iterable[str]) -> Misuse:
    names = sorted(known)
    message = f"it has no {kind} '{name}'; it has: {', '.join(names) or 'none'}"
    nearest = difflib.get_close_matches(name, names, n=1)
    return Misuse(f"{message}. Did you mean '{nearest[0]}'?" if nearest else message)


def option(name: str, default: str) -> str:
    """The value of `--set NAME=VALUE`. Ask while the file loads."""
    options_asked_for.add(name)
    return options.get(name, default)


@functools.cache
def mutant(bug: str) -> bool:
    """Whether `--mutant` switched this known bug on."""
    if reached := os.environ.get("QUANTCHECK_HOOKS_REACHED"):
        with open(reached, "a", encoding="utf-8") as file:
            print(bug, file=file)
    return bug in os.environ.get("QUANTCHECK_MUTANTS", "").split(",")


class Call:
    """One call of an operation. `call[name]` is a tensor, an output to fill, or an attribute.

    The tensors' memory is reused once the operation returns: clone what you keep.
    """

    def __init__(
        self, values: Mapping[str, Any], state: Any, facts: dict[str, str] | None = None
    ) -> None:
        self._values = values
        self._facts = {} if facts is None else facts
        self._kept: list[Any] = []
        #: What a load operation passed to `keep`.
        self.state = state

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            raise KeyError(f"the call has no {name}; it has: {', '.join(self._values)}")
        return self._values[name]

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def get(self, name: str, default: Any = None) -> Any:
        return self._values.get(name, default)

    def refuse_unless(self, **attributes: Any) -> None:
        """Refuses the case unless each attribute has the value given, or one in the list given."""
        for name, wanted in attributes.items():
            if self[name] not in (wanted if isinstance(wanted, list) else [wanted]):
                raise Refusal(f"{name} is {self[name]}")

    def keep(self, state: Any) -> None:
        """In a load operation: makes `state` the `call.state` of the calls that follow."""
        self._kept = [state]

    def fact(self, name: str, value: object) -> None:
        """Reports something that a check or a reader wants to know, such as the kernel chosen."""
        self._facts[name] = str(value)


class Implementation:
    """The operations that a file offers. Make exactly one.

    `tensors` picks the kind of tensor that operations get, and `device` is PyTorch's name of the
    device that they are on.
    """

    def __init__(
        self,
        declarations: Mapping[str, object] | None = None,
        *,
        tensors: Literal["torch", "numpy"] = "torch",
        device: str = "cpu",
    ) -> None:
        self._tensors = tensors
        self._device = device
        self._operations: dict[str, Operation] = {}
        self._declarations: dict[str, str] = {}
        for key, value in (declarations or {}).items():
            self.declare(key, value)
        created.append(self)

    def declare(self, key: str, value: object) -> None:
        """States what is supported. A list may be given as one."""
        items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        self._declarations[key] = " ".join(str(item).removeprefix("torch.") for item in items)

    def operation(self, name: str) -> Callable[[_OperationT], _OperationT]:
        """Offers the decorated function.

        It may fill the call's outputs in place, or return them: a dict by name, or one tensor for
        "output". A tensor that the harness did not allocate is passed on with its real strides.
        """

        def offer(function: _OperationT) -> _OperationT:
            self._operations[name] = function
            return function

        return offer

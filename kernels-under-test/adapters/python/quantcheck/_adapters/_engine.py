"""How an adapter reaches into an engine, whose internals move from release to release.

Look every name up while the adapter loads, inside `needed_by`. A name that has gone then withdraws
those operations, and is not mistaken for a failure of the engine in every case. Outside
`needed_by`, a name counts as needed by all, and the adapter cannot start without it.
"""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

from quantcheck._implementation import Misuse, withdrawn


class Moved(Misuse):
    """A name that the adapter looked for is not there."""


@contextmanager
def needed_by(*operations: str) -> Iterator[None]:
    """A name that is not found ends the block and withdraws `operations`, offered yet or not."""
    try:
        yield
    except Moved as reason:
        for operation in operations:
            withdrawn.setdefault(operation, str(reason))


class Engine:
    """An engine's package. Making one does not import it, so its environment can still be set."""

    def __init__(self, package: str, *distributions: str) -> None:
        """`distributions` are the names that pip may know it by, if not the package's own."""
        spec = importlib.util.find_spec(package)
        if spec is None or spec.origin is None:
            raise Misuse(
                f"{sys.executable} has no {package}; name the environment or the checkout "
                f"that has it: --impl {package}@PATH"
            )
        self.package = package
        self.folder = Path(spec.origin).parent
        #: The commit of a checkout, or else the release.
        self.version = _commit(self.folder) or _release(self.folder, (package, *distributions))

    def find(self, *places: str, takes: Iterable[str] = ()) -> Any:
        """What is at the first of `places` that exists, which must have the parameters `takes`.

        A place is "module" or "module:attribute.attribute", below the engine's package.
        """
        for place in places:
            found = self.find_optional(place)
            if found is None:
                continue
            for name in takes:
                if name not in inspect.signature(found).parameters:
                    raise self.moved(f"parameter {name} of {self.package}.{place}")
            return found
        raise self.moved(" or ".join(f"{self.package}.{place}" for place in places))

    def find_optional(self, place: str) -> Any:
        """None if this version has no such name. A dependency that is missing is still an error."""
        path, _, attributes = place.partition(":")
        module = f"{self.package}.{path}".rstrip(".")
        try:
            found: Any = importlib.import_module(module)
        except ImportError as error:
            if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
                return None
            if f"{error.name}.".startswith(f"{self.package}."):
                raise self.moved(f"{module} that can be imported ({error})") from error
            raise
        for attribute in attributes.split(".") if attributes else []:
            found = getattr(found, attribute, None)
        return found

    def replace(self, place: str, value: object) -> None:
        """Rebinds a module's global, "module:name". It must exist, or this would do nothing."""
        module, _, name = place.partition(":")
        self.find(place)
        setattr(self.find(module), name, value)

    def moved(self, name: str) -> Moved:
        return Moved(f"{self.package} {self.version} has no {name}")


def _commit(folder: Path) -> str | None:
    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    try:
        # An environment may lie inside another project's checkout, whose commit says nothing.
        git("ls-files", "--error-unmatch", "__init__.py")
        changed = git("status", "--porcelain", "--untracked-files=no")
        return git("rev-parse", "--short=8", "HEAD") + ("+changes" if changed else "")
    except (OSError, subprocess.CalledProcessError):
        return None


def _release(folder: Path, names: Iterable[str]) -> str:
    # Only the record beside the package describes it: another copy may be installed elsewhere.
    for name in names:
        for distribution in metadata.distributions(name=name, path=[str(folder.parent)]):
            return distribution.version
    return "unknown"

"""Stand-ins for the engines and their libraries, in which every name exists but those in GONE.

Run this in place of quantcheck_worker.py. An adapter then loads, though no operation can run.
GONE lists names such as "aiter.ops.shuffle", CARD is "none", "nvidia" or "amd".
"""

import importlib.machinery
import inspect
import os
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

from quantcheck._worker import main

PACKAGES = ("aiter", "safetensors", "sglang", "torch", "triton", "vllm")
PACKAGES += ("bitsandbytes", "gemlite", "torchao")
GONE = os.environ["GONE"].split()
CARD = os.environ["CARD"]


class Everything:
    def __contains__(self, name):
        return True


class Base:
    """What a class gets in place of a stand-in that it derives from."""

    def __getattr__(self, name):
        return StandIn(name)


class StandIn:
    """A module, a class or a function."""

    def __init__(self, name):
        self.__name__ = name

    def __getattr__(self, name):
        if name.startswith("__") or f"{self.__name__}.{name}" in GONE:
            raise AttributeError(name)
        return vars(self).setdefault(name, StandIn(f"{self.__name__}.{name}"))

    def __call__(self, *arguments, **options):
        return MagicMock()

    def __iter__(self):
        return iter(())

    def __mro_entries__(self, bases):
        return (Base,)


class Importer:
    def find_spec(self, name, path, target=None):
        if name.split(".")[0] not in PACKAGES or name in GONE:
            return None
        return importlib.machinery.ModuleSpec(name, self, origin=__file__ + "/x", is_package=True)

    def create_module(self, spec):
        return StandIn(spec.name)

    def exec_module(self, module):
        pass


def describe_card():
    import torch
    import triton

    torch.cuda.is_available = lambda: CARD != "none"
    torch.cuda.get_device_capability = lambda: (9, 0)
    torch.version.hip = "7.0" if CARD == "amd" else None
    torch.device = lambda name: SimpleNamespace(type="cpu")
    triton.knobs.runtime.interpret = False


sys.meta_path.insert(0, Importer())
# A package that is gone must not be found where it is really installed.
sys.modules.update(dict.fromkeys(set(GONE) & set(PACKAGES)))
inspect.signature = lambda function: SimpleNamespace(parameters=Everything())
describe_card()
main(sys.argv[1:])

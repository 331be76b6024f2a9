"""Writes the golden vectors of the weight layouts and of the small float types.

    TORCHDYNAMO_DISABLE=1 python make_layout_vectors.py LIBRARY...

The libraries disagree on the version of transformers, so each may need an environment of its own.
A vector is a checkpoint of one module, "linear". Its tensor "expected" holds the weights as the
library reads them back, and its config says which versions wrote it.
"""

import argparse
from collections.abc import Callable

from writers.compressed_tensors import (
    compressed_tensors,
    compressed_tensors_presets,
)
from writers.gptq_awq import auto_round, autoawq, gptqmodel
from writers.modelopt import modelopt_exports, mxfp8, nvidia_modelopt
from writers.quark import amd_quark, quark_unexported
from writers.small_floats import ml_dtypes_vectors
from writers.transformers import bitsandbytes, transformers_vectors

LIBRARIES: dict[str, Callable[[], None]] = {
    "compressed-tensors": compressed_tensors,
    "compressed-tensors-presets": compressed_tensors_presets,
    "auto-round": auto_round,
    "bitsandbytes": bitsandbytes,
    "modelopt-exports": modelopt_exports,
    "mxfp8": mxfp8,
    "gptqmodel": gptqmodel,
    "autoawq": autoawq,
    "amd-quark": amd_quark,
    "quark-unexported": quark_unexported,
    "nvidia-modelopt": nvidia_modelopt,
    "transformers": transformers_vectors,
    "ml_dtypes": ml_dtypes_vectors,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="+", choices=LIBRARIES)
    for chosen in parser.parse_args().libraries:
        LIBRARIES[chosen]()

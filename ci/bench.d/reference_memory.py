#!/usr/bin/env python3
"""Checks one int4 layer of DeepSeek-V3's sizes for 16 tokens, and watches the command's memory.

Mapped files do not count, nor does the implementation's process. Exits 1 at a gigabyte or more.
It needs 6 GB of disk; with --one-call, 12 GB and 6 GB of memory.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from reference_layer import BUILD, Sizes, write_layer

SIZES = Sizes(experts=256, hidden=7168, intermediate=2048)
TOKENS, MOST_MEGABYTES = 16, 1000


def write_case(file: Path, model: Path, form: str) -> None:
    engine = Path(__file__).with_name("reference_engine.py")
    params = {"checkpoint": str(model), "layer": 0, "tokens": TOKENS, "tp": 1, "ep": 1, "seed": 1}
    case = {
        "format": "quantcheck-case",
        "version": 1,
        "property": "moe.checkpoint",
        "params": params,
        "implementation": {"name": str(engine), "options": {"form": form}, "timeout_seconds": 900},
    }
    file.write_text(json.dumps(case))


def peak_megabytes(process: subprocess.Popen[bytes]) -> float:
    """The most anonymous memory that it holds, of samples 5 ms apart, until it ends."""
    peak, status = 0, Path(f"/proc/{process.pid}/status")
    while process.poll() is None:
        peak = max([peak, *map(int, re.findall(r"RssAnon:\s*(\d+)", status.read_text()))])
        time.sleep(0.005)
    return peak * 1024 / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--one-call", action="store_true", help="also check by moe.experts")
    forms = ["load", "one-call"] if parser.parse_args().one_call else ["load"]
    environment = {**os.environ, "QUANTCHECK_PYTHON": sys.executable}
    held = True
    with tempfile.TemporaryDirectory() as scratch:
        model, case = Path(scratch) / "model", Path(scratch) / "case.json"
        write_layer(model, SIZES)
        gigabytes = (model / "model.safetensors").stat().st_size / 1e9
        for form in forms:
            write_case(case, model, form)
            command = [str(BUILD / "bin" / "quantcheck"), "replay", str(case)]
            with subprocess.Popen(command, env=environment) as process:
                megabytes = peak_megabytes(process)
            print(f"{form}: {megabytes:.0f} MB beside a file of {gigabytes:.1f} GB", flush=True)
            held &= process.returncode == 0 and megabytes < MOST_MEGABYTES
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Runs at real models' sizes, and watches the disk and the memory that each run takes.

At Qwen3-30B-A3B's sizes, `run --for 30s` must judge a case of every property on the built-in. At
DeepSeek-V3's, an int4 layer is generated or read from a checkpoint, and goes to `moe.load` or to
`moe.experts`. No run's peak may reach 1.2 times its layer's size, plus 1 GB.

A peak is the sum over all of the run's processes, the implementation's too, of their private
memory, their shared memory and their temporary files. A checkpoint that is given does not count.
It needs 7 GB of memory and 6 GB of disk, or a tenth of that with `--experts 26`.
"""

import argparse
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from reference_layer import BUILD, Sizes, config_of, write_layer

QWEN = {
    "model_type": "qwen3_moe",
    "torch_dtype": "bfloat16",
    "num_hidden_layers": 48,
    "hidden_size": 2048,
    "intermediate_size": 6144,
    "moe_intermediate_size": 768,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "norm_topk_prob": True,
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "head_dim": 128,
}
FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
# Whatever the config's scheme, the largest layer is that of `fp8.real_moe`, at a byte a weight.
QWEN_LAYER_BYTES = 128 * 3 * 2048 * 768
ENGINE = Path(__file__).with_name("reference_engine.py")


def process_tree(root: int) -> Iterator[Path]:
    folder = Path(f"/proc/{root}")
    yield folder
    with contextlib.suppress(OSError):
        for child in (folder / f"task/{root}/children").read_text().split():
            yield from process_tree(int(child))


def bytes_in_use(root: int, scratch: Path) -> int:
    private = 0
    files = [Path(folder) / name for folder, _, names in os.walk(scratch) for name in names]
    for process in process_tree(root):
        with contextlib.suppress(OSError):
            status = (process / "status").read_text()
            private += 1024 * sum(map(int, re.findall(r"(?:RssAnon|VmSwap):\s*(\d+)", status)))
            # Shared memory has no name, nor has a file that is still being written.
            files += [
                link
                for link in (process / "fd").iterdir()
                if str(link.readlink()).startswith(("/memfd:", str(scratch)))
            ]
    sizes = {}
    for file in files:
        with contextlib.suppress(OSError):
            found = file.stat()
            sizes[found.st_dev, found.st_ino] = 512 * found.st_blocks
    return private + sum(sizes.values())


def holds(name: str, layer_bytes: int, *options: str | Path) -> bool:
    """Prints one run's figures, from samples 20 ms apart."""
    command = [BUILD / "bin/quantcheck", "run", "--json", "--seed", "1", *options]
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as output:
        environment = {**os.environ, "QUANTCHECK_PYTHON": sys.executable, "TMPDIR": scratch}
        start, peak = time.monotonic(), 0
        with subprocess.Popen(command, env=environment, stdout=output) as process:
            while process.poll() is None:
                peak = max(peak, bytes_in_use(process.pid, Path(scratch)))
                time.sleep(0.02)
        seconds = time.monotonic() - start
        output.seek(0)
        report = json.load(output)
    passed = [each["passed"] for each in report.get("properties", [])]
    most = 1.2 * layer_bytes + 1e9
    print(
        f"{name}: {sum(passed)} cases passed in {seconds:.0f} s, of {sum(map(bool, passed))} of "
        f"{len(passed)} properties; a peak of {peak / 1e9:.2f} GB for a layer of "
        f"{layer_bytes / 1e9:.2f} GB, which allows {most / 1e9:.2f} GB",
        flush=True,
    )
    # A run of two cases exits 1 for the edge classes that it leaves out.
    return "error" not in report and not report["failed"] and all(passed) and peak < most


def at_qwen_sizes(folder: Path) -> Iterator[bool]:
    config = folder / "config.json"
    for name, scheme in [("", {}), ("-FP8", {"quantization_config": FP8})]:
        config.write_text(json.dumps(QWEN | scheme))
        yield holds(
            f"Qwen3-30B-A3B{name}", QWEN_LAYER_BYTES, "--shapes-from", config, "--for", "30s"
        )


def at_deepseek_sizes(folder: Path, experts: int) -> Iterator[bool]:
    sizes = Sizes(experts=experts, hidden=7168, intermediate=2048)
    # Half a byte for each weight, and two bytes for each group of 128.
    layer_bytes = 3 * experts * sizes.hidden * sizes.intermediate * 66 // 128
    (folder / "config.json").write_text(json.dumps(config_of(sizes)))
    for option, suite in [("--shapes-from", "moe.real_sizes"), ("--checkpoint", "moe.checkpoint")]:
        if option == "--checkpoint":
            write_layer(folder, sizes)
        for form in ("load", "one-call"):
            yield holds(
                f"DeepSeek-V3, {option}, {form}",
                layer_bytes,
                *(option, folder, "--suite", suite, "--cases", "2", "--timeout", "900"),
                *("--impl", ENGINE, "--set", f"form={form}"),
            )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["qwen", "deepseek"])
    parser.add_argument("--experts", type=int, default=256, help="of the DeepSeek-V3 layer")
    arguments = parser.parse_args()
    verdicts: list[bool] = []
    with tempfile.TemporaryDirectory() as folder:
        if arguments.only != "deepseek":
            verdicts += at_qwen_sizes(Path(folder))
        if arguments.only != "qwen":
            verdicts += at_deepseek_sizes(Path(folder), arguments.experts)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())

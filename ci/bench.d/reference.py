#!/usr/bin/env python3
"""Times one int4 MoE layer in the float64 reference, beside PyTorch's float32 one on the same
threads. The contenders take turns, and each is given its best time. Exits 1 if a target is missed.

On a busy machine, pass --processor-time, with OMP_WAIT_POLICY=passive to keep PyTorch from
spinning.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from reference_layer import BUILD, TOP_K, Sizes, TorchLayer, write_layer
from safetensors.torch import load_file, save_file

SIZES = Sizes(experts=128, hidden=2048, intermediate=768)
# By tokens, the least speed-up over PyTorch: with the bound, and of the whole process without it.
LEAST_SPEEDUPS = {1: (4, 0), 64: (4, 10), 512: (1.5, 4)}
MOST_GROWTH = 11

PARSER = argparse.ArgumentParser(description=__doc__)
PARSER.add_argument("--runs", type=int, default=5, help="of which the best is shown")
PARSER.add_argument("--processor-time", action="store_true", help="summed over the threads")
OPTIONS = PARSER.parse_args()


class Timer(subprocess.Popen[str]):
    """reference_timer.cpp, with a layer loaded."""

    def __init__(self, checkpoint: Path) -> None:
        command = [str(BUILD / "bench" / "reference-timer"), str(checkpoint)]
        command += ["processor-time"] if OPTIONS.processor_time else []
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, request: str, file: Path | str = "-") -> float:
        assert self.stdin is not None and self.stdout is not None
        print(request, file, file=self.stdin, flush=True)
        return float(self.stdout.readline())


def now() -> float:
    if not OPTIONS.processor_time:
        return time.perf_counter()
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def seconds_for(work: Callable[[], object]) -> float:
    start = now()
    work()
    return now() - start


def best_of(runs: int, *contenders: Callable[[], float]) -> list[float]:
    def alone(contender: Callable[[], float]) -> float:
        # PyTorch's threads spin for a fifth of a second after their work, and would take a core.
        time.sleep(0.3)
        return contender()

    rounds = [[alone(contender) for contender in contenders] for _ in range(runs)]
    return [min(times) for times in zip(*rounds, strict=True)]


def write_tokens(folder: Path, tokens: int, experts: int = SIZES.experts) -> Path:
    scores, ids = torch.randn(tokens, experts).topk(TOP_K)
    x = torch.randn(tokens, SIZES.hidden).bfloat16()
    file = folder / f"{tokens}-tokens-{experts}-experts.safetensors"
    save_file({"hidden_states": x, "topk_ids": ids, "topk_weights": scores.softmax(1)}, file)
    return file


def float64_ceiling(timer: Timer) -> float:
    """The better of a loop of multiply-adds and PyTorch's large product, in operations a second."""
    square = torch.randn(1536, 1536, dtype=torch.float64)
    product = min(seconds_for(lambda: square @ square) for _ in range(3))
    return max(2 * len(square) ** 3 / product, *(timer.ask("peak") for _ in range(3)))


def compare(model: Path, timer: Timer, tokens: int, ceiling: float) -> bool:
    file, out = write_tokens(model.parent, tokens), model.parent / "out.safetensors"
    layer, inputs = TorchLayer(model), load_file(file)
    arguments = inputs["hidden_states"], inputs["topk_ids"], inputs["topk_weights"]
    command = [str(BUILD / "bin" / "quantcheck"), "reference", str(model), "--layer", "0"]
    command += ["--input", str(file), "--out", str(out)]
    results: list[torch.Tensor] = []
    theirs, ours, process, bounded = best_of(
        OPTIONS.runs * (3 if tokens == 1 else 1),
        lambda: seconds_for(lambda: results.append(layer.forward(*arguments))),
        lambda: timer.ask("values", file),
        lambda: seconds_for(lambda: subprocess.check_output(command)),
        lambda: timer.ask("default", file),
    )
    torch.testing.assert_close(results[0], load_file(out)["moe_output"], rtol=1e-4, atol=1e-4)
    operations = 2 * tokens * TOP_K * 3 * SIZES.hidden * SIZES.intermediate
    cells = [f"{time:6.3f} s {theirs / time:5.1f}x" for time in (bounded, ours, process)]
    share = operations / ours / ceiling
    print(f"{tokens:6} {theirs:7.3f} s  {'  '.join(cells)} {share:8.0%}", flush=True)
    with_bound, whole_process = LEAST_SPEEDUPS[tokens]
    return theirs / bounded >= with_bound and theirs / process >= whole_process


def growth(label: str, small: Callable[[], float], large: Callable[[], float]) -> bool:
    before, after = small(), large()
    print(f"{label}, with the bound: {before:.2f} s to {after:.2f} s, {after / before:.1f}x")
    return after / before <= MOST_GROWTH


def scales_linearly(model: Path, timer: Timer) -> bool:
    folder, fewer = model.parent, replace(SIZES, experts=SIZES.experts // 10)
    few, many = write_tokens(folder, 100), write_tokens(folder, 1000)
    held = growth(
        "100 to 1,000 tokens",
        lambda: timer.ask("default", few),
        lambda: timer.ask("default", many),
    )
    write_layer(folder / "fewer", fewer)
    narrow, wide = write_tokens(folder, 64, fewer.experts), write_tokens(folder, 64)
    with Timer(folder / "fewer") as smaller:
        return held & growth(
            f"{fewer.experts} to {SIZES.experts} experts at 64 tokens",
            lambda: min(smaller.ask("default", narrow) for _ in range(2)),
            lambda: timer.ask("default", wide),
        )


def main() -> int:
    threads = len(os.sched_getaffinity(0))
    torch.set_num_threads(threads)
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch) / "model"
        write_layer(model, SIZES)
        with Timer(model) as timer:
            ceiling = float64_ceiling(timer)
            print(f"{threads} threads, {ceiling / 1e9:.0f} GFLOP/s in float64 at the most")
            print("tokens   PyTorch   with the bound       without it    whole process  ceiling")
            held = [compare(model, timer, tokens, ceiling) for tokens in LEAST_SPEEDUPS]
            held.append(scales_linearly(model, timer))
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Sets quantcheck's catch rate beside those of the usual checks, on the same mutants.

    catch_rate.py [SOURCE_MUTANTS] [SEED]

Each usual check is tried on the faults in the kind of kernel that its project tests that way.
"""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build/bin"
CHECKS = {"vllm": "vLLM, relative L2", "aiter": "AITER, 0.1", "ggml": "ggml, NMSE"}
# By a known bug's suite, or the first suite that the plan runs for a source file.
CHECK_FOR = {"moe": "vllm", "fp8": "aiter", "kquant": "ggml"}
PLAN = json.loads((ROOT / "golden/mutation-plan.json").read_text())


@dataclass
class Fault:
    kind: str
    caught: bool
    check: str | None
    arguments: list[str]


def mutate(*options: str) -> Any:
    command = [str(BIN / "quantcheck"), "mutate", "--json", *options]
    result = subprocess.run(command, stdout=subprocess.PIPE, cwd=ROOT, check=False)
    if result.returncode not in (0, 1):
        sys.exit(result.returncode)
    return json.loads(result.stdout)


def known_bugs(seed: str) -> list[Fault]:
    faults = []
    for bug in mutate("--seed", seed)["mutation"]["bugs"]:
        record = json.loads((ROOT / f"golden/bugs/{bug['id']}.json").read_text())
        check = CHECK_FOR.get(record["red"][0]["property"].split(".")[0])
        faults.append(Fault(bug["kind"], bug["status"] == "killed", check, ["builtin", bug["id"]]))
    return faults


def first_suite_for(file: str) -> str:
    target = next(
        target
        for target in PLAN["targets"]
        if any(fnmatch(file, f"{pattern}*") for pattern in target["files"])
    )
    return str(target["checks"][0]["suites"][0])


def source_mutants(report: Any, libraries: Path) -> list[Fault]:
    return [
        Fault(
            mutant["mutator"],
            mutant["status"] != "survived",
            CHECK_FOR.get(first_suite_for(mutant["file"])),
            [str(libraries / f"{mutant['id']}.so")],
        )
        for mutant in report["mutants"]
        if mutant["status"] not in ("equivalent", "not-compiled")
    ]


def fails(check: str | None, arguments: list[str]) -> bool:
    if check is None:
        return False
    command = [str(BIN / "quantcheck-usual-checks"), check, *arguments]
    return subprocess.run(command, capture_output=True, check=False).returncode != 0


def print_table(title: str, faults: list[Fault]) -> None:
    with ThreadPoolExecutor(2) as pool:
        verdicts = pool.map(lambda fault: fails(fault.check, fault.arguments), faults)
    rows: dict[str, dict[str | None, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for fault, verdict in zip(faults, verdicts, strict=True):
        for row in (fault.kind, "All"):
            rows[row]["ours"].append(fault.caught)
            rows[row][fault.check].append(verdict)
    print(f"\n| {title} | quantcheck | {' | '.join(CHECKS.values())} |\n|-|-|-|-|-|")
    for kind in sorted(rows, key=lambda kind: (kind == "All", kind)):
        cells = [rows[kind][column] for column in ("ours", *CHECKS)]
        print(f"| {kind} |", *(f"{sum(cell)}/{len(cell)} |" if cell else "|" for cell in cells))


def main(count: str = "100", seed: str = "1") -> None:
    for check in CHECKS:
        if fails(check, ["builtin"]):
            sys.exit(f"the usual check of {check} fails with no fault")
    print_table("Known bugs", known_bugs(seed))
    with tempfile.TemporaryDirectory() as kept:
        build = f"{PLAN['build']} && cp {PLAN['impl']} {kept}/$QUANTCHECK_SOURCE_MUTANT.so"
        report = mutate("--source", "--count", count, "--seed", seed, "--build", build)
        print_table("Source mutants", source_mutants(report, Path(kept)))


if __name__ == "__main__":
    main(*sys.argv[1:])

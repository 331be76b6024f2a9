#!/usr/bin/env python3
"""Measures how often the cause that a failure names is of its bug's kind.

The mistakes that are tried were chosen with these bugs in view, so this guards against a
regression, and unseen_faults.py says what to expect.

The bugs are those of golden/bugs whose records have a red test of kind wrong-values in the quick
tier. The first such test is run with the bug on, and its shrunk failure is read as a user would
read it. Exits 1 unless 75% of the causes are of the right kind and at most 5% of a wrong one.

The kind weak-test tells how a test missed a bug, and not what the mistake was, so no cause can
be of that kind. Those bugs are shown, and counted apart.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parents[2]
COMMAND = Path(os.environ.get("QUANTCHECK_BUILD", SOURCE / "build")) / "bin/quantcheck"
LEAST_RIGHT, MOST_WRONG = 0.75, 0.05

Json = dict[str, Any]


def silent_bugs() -> list[tuple[Json, Json]]:
    """Each record, with its first red test that is a wrong number."""
    found = []
    for file in sorted((SOURCE / "golden/bugs").glob("*.json")):
        record = json.loads(file.read_text())
        tests = [
            test
            for test in record["red"]
            if test["kind"] == "wrong-values"
            and test.get("tier", "quick") == "quick"
            and "host" in test.get("backends", ["host"])
        ]
        if tests:
            found.append((record, tests[0]))
    return found


def failing_run(folder: Path, *arguments: str) -> Json:
    command = [str(COMMAND), *arguments, "--no-trigger", "--json"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode != 1:
        sys.exit(f"{' '.join(command)} did not fail, but exited with {result.returncode}")
    report: Json = json.loads(result.stdout)
    return report


def generated_failure(folder: Path, bug: str, test: Json, seed: int) -> Json:
    """Empty if the bug showed only in other ways at this seed."""
    options = ["--suite", test["property"], "--mutant", bug, "--seed", str(seed)]
    report = failing_run(folder, "run", *options)
    failures = [failure for checked in report["properties"] for failure in checked["failures"]]
    return next((failure for failure in failures if failure["kind"] == "wrong-values"), {})


def witness_failure(folder: Path, bug: str, test: Json) -> Json:
    case = {"property": test["property"], "params": test["witness"]}
    header = {"format": "quantcheck-case", "version": 1, "implementation": {"mutants": [bug]}}
    (folder / "case.json").write_text(json.dumps(header | case))
    return failing_run(folder, "replay", "case.json")


def verdict_on(record: Json, cause: Json | None) -> str:
    if record["kind"] == "weak-test":
        return "apart"
    if cause is None:
        return "unknown"
    return "right" if cause["kind"] == record["kind"] else "wrong"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bugs", nargs="*", help="only these")
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    parser.add_argument("--witnesses", action="store_true", help="replay the records' own cases")
    options = parser.parse_args()

    counts: Counter[str] = Counter()
    chosen = [bug for bug in silent_bugs() if not options.bugs or bug[0]["id"] in options.bugs]
    with tempfile.TemporaryDirectory() as name:
        for record, test in chosen:
            bug, folder = record["id"], Path(name)
            if options.witnesses:
                failures = [witness_failure(folder, bug, test)]
            else:
                failures = [generated_failure(folder, bug, test, seed) for seed in options.seeds]
            for failure in failures:
                cause = failure.get("cause")
                verdict = verdict_on(record, cause)
                counts[verdict] += 1
                said = f": {cause['words']} ({cause['kind']})" if cause else ""
                print(f"{verdict:8}{bug} ({record['kind']}){said}", flush=True)

    total = counts.total() - counts["apart"]
    if total == 0:
        parser.error("no such bug gives wrong numbers")
    shares = ", ".join(
        f"{counts[verdict]} {verdict} ({counts[verdict] / total:.0%})"
        for verdict in ("right", "wrong", "unknown")
    )
    print(f"{len(chosen)} bugs; of {total} failures, {shares}; {counts['apart']} counted apart")
    return int(counts["right"] < LEAST_RIGHT * total or counts["wrong"] > MOST_WRONG * total)


if __name__ == "__main__":
    sys.exit(main())

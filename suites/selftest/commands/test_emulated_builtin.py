"""builtin-rocm's machine code, on the interpreter. docs/emulate.md says which part CI runs."""

import json

import pytest
from support import SOURCE, quantcheck, quantcheck_json, rocm_plugin

RECORDS = [json.loads(file.read_text()) for file in sorted((SOURCE / "golden/bugs").glob("*.json"))]
#: Those whose records say where they can show.
PLACED = [
    record["id"]
    for record in RECORDS
    if any("backends" in test or "architectures" in test for test in record["red"])
]
ONLY_ON_HOST = {
    "moe-size-gate-missing",
    "rdna35-members-missing-from-macro",
    "split-k-zeroing-races-atomics",
}


@pytest.fixture(autouse=True)
def _built_for_amd():
    rocm_plugin()


@pytest.mark.parametrize(
    ("architecture", "shard"),
    [("gfx1100", "1/8"), ("gfx942", "2/8"), ("gfx1201", "3/32"), ("gfx950", "4/32")],
)
def test_a_part_of_the_quick_tier_passes(architecture, shard):
    report = quantcheck_json("run", "--emulate", architecture, "--seed", 1, "--shard", shard)
    assert report["implementation"].startswith(f"builtin-rocm as {architecture}")
    assert report["passed"] > 40


@pytest.mark.parametrize("architecture", ["gfx1100", "gfx942"])
def test_the_bugs_of_one_architecture_show_where_their_records_say(architecture):
    rocm_plugin("-hooks")
    report = quantcheck_json("repro", *PLACED, "--emulate", architecture, status=77)
    assert report["reproduced"] == len(PLACED) - len(report["left_out"]) > 0
    assert set(report["left_out"]) > ONLY_ON_HOST and not report["unchecked"]


def test_mutate_hunts_only_the_bugs_that_can_show():
    rocm_plugin("-hooks")
    options = ["--emulate", "gfx942", "--suite", "kquant.matmul", "--cases", 4]
    report = quantcheck_json("mutate", "wave32-grid-on-wave64", *options)
    assert (report["killed"], report["emulated"]) == (1, "gfx942")
    assert (
        "cannot show here"
        in quantcheck("mutate", "q4k-wmma-launch-removed", *options, status=77).stderr
    )


@pytest.mark.parametrize(("tokens", "matrix"), [(16, ["v_wmma_i32_16x16x16_iu8"]), (1, [])])
def test_wmma_is_executed_in_prefill_and_not_in_decode(tokens, matrix):
    case = f"data=on-grid type=q4_k dtype=float32 tokens={tokens} outputs=16 inputs=256 seed=1"
    report = quantcheck_json(
        "run", "--emulate", "gfx1100", "--suite", "kquant.matmul", "--case", case
    )
    assert [name for name in report["properties"][0]["instructions"] if "wmma" in name] == matrix

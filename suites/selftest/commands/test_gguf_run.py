"""`run --checkpoint` on GGUF files."""

import math

import pytest
from gguf_files import DOWN, EXPERTS, FUTURE, MODEL, Q5_0, Q8_1, UP, generate, llama_quantize, write
from support import failures, quantcheck, quantcheck_json

BOTH = {"kquant.checkpoint", "kquant.checkpoint_experts"}


def run(path, *options, **expected):
    return quantcheck_json("run", "--checkpoint", path, *options, **expected)


def judged(report):
    return {checked["id"] for checked in report["properties"] if checked["passed"]}


@pytest.mark.parametrize("kind", ["q6_k", "mxfp4"])
def test_a_generated_model_passes(kind):
    folder = generate(kind).parent
    assert judged(run(folder)) == BOTH


def test_a_checkpoint_shows_a_removed_launch():
    bug = ["--mutant", "q4k-wmma-launch-removed"]
    (failure,) = failures(run(generate("q4_k"), *bug, status=1))
    quantcheck("replay", failure["file"], status=1)


@pytest.mark.parametrize("mix", ["Q4_K_M", "Q5_K_M", "MXFP4_MOE"])
def test_what_llama_quantize_writes_passes(mix):
    path = llama_quantize(mix)
    report = run(path)
    assert (judged(report), report["skipped"]) == (BOTH, 0)
    assert quantcheck_json("audit", path)["findings"] == []


def test_a_file_whose_type_is_refused_does_not_pass():
    report = run(write(EXPERTS, kind=Q5_0), status=77)
    assert all(checked["declined"] == checked["planned"] for checked in report["properties"])


def test_a_dense_file_has_its_matrices_checked():
    assert judged(run(write({"blk.0.ffn_up.weight": [48, 64]}))) == {"kquant.checkpoint"}


def test_fused_gate_and_up_are_checked():
    assert (
        judged(run(write({"blk.0.ffn_gate_up_exps.weight": [2, 128, 32], DOWN: [2, 32, 64]})))
        == BOTH
    )


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"kind": Q8_1}, "q8_1"), ({"kind": FUTURE}, "newer"), ({"scale": 0}, "all zero")],
)
def test_weights_that_cannot_be_judged_are_skipped_with_the_reason(options, reason):
    path = write(EXPERTS, **options)
    assert reason in quantcheck("run", "--checkpoint", path, status=77).stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scale": math.inf}, "not finite"),
        ({"version": 1}, "has version 1"),
        ({"version": 3 << 24}, "big-endian"),
        ({"keys": {"general.alignment": 24}}, "not a power of two"),
        ({"shapes": {"odd": [2, 48]}}, "tensor odd has rows of 48"),
        ({"shapes": {"deep": [1, 1, 1, 1, 32]}}, "tensor deep has 5 dimensions"),
        ({"shapes": {"n" * 64: [1, 32]}}, "more than 63 bytes"),
        ({"shapes": {**EXPERTS, UP: [2, 96, 32]}}, f"tensor {UP} is [2, 96, 32]"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(options, cause):
    path = write(**{"shapes": EXPERTS, **options})
    message = quantcheck("run", "--checkpoint", path, status=2).stderr
    assert path.name in message
    assert cause in message


def test_every_part_of_a_split_model_is_checked():
    paths = []
    for number, name in enumerate(EXPERTS):
        part = write({name: EXPERTS[name]}, MODEL | {"split.count": 3, "split.no": number})
        paths.append(part.rename(f"m-{number + 1:05}-of-00003.gguf"))
    for path in (paths[0], paths[2], "."):
        report = run(path)
        assert judged(report) == BOTH
        assert all(name in str(report["properties"][0]["edges"]) for name in EXPERTS)

    alone = paths[2].rename("alone.gguf")
    assert "one of 3 parts" in quantcheck("run", "--checkpoint", alone).stdout
    assert paths[2].name in quantcheck("run", "--checkpoint", paths[0], status=2).stderr

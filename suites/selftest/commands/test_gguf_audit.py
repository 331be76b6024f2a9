"""`audit` on GGUF files."""

import pytest
from gguf_files import DOWN, EXPERTS, FUTURE, GATE, Q8_1, UP, write
from support import quantcheck, quantcheck_json


def findings(path, *options, status):
    report = quantcheck_json("audit", path, *options, status=status)
    return [(finding["check"], finding["module"]) for finding in report["findings"]]


def test_a_file_that_is_cut_short_is_named_with_its_tensor():
    path = write(EXPERTS)
    path.write_bytes(path.read_bytes()[:-100])
    assert f"tensor {DOWN} runs past the end" in quantcheck("audit", path, status=2).stderr


def module(name):
    return name.removesuffix(".weight")


@pytest.mark.parametrize(
    ("options", "flags", "expected"),
    [
        ({"shapes": {GATE: [2, 64, 32], UP: [2, 64, 32]}}, [], ("missing-tensor", module(DOWN))),
        ({"shapes": {**EXPERTS, UP: [2, 96, 32]}}, [], ("misshapen-tensor", module(UP))),
        ({"shapes": {**EXPERTS, DOWN: [3, 32, 64]}}, [], ("misshapen-tensor", module(DOWN))),
        ({"shapes": {"a.weight": [2, 32]}, "kind": Q8_1}, [], ("misshapen-tensor", "a")),
        ({"keys": {}}, [], ("metadata", "")),
        ({}, ["--tp", 4], ("split", module(DOWN))),
        ({}, ["--tp", 4, "--ep", 4], ("split", module(DOWN))),
    ],
)
def test_audit_finds(options, flags, expected):
    assert findings(write(**{"shapes": EXPERTS, **options}), *flags, status=1) == [expected]


def test_audit_only_warns_of_what_it_cannot_see():
    assert findings(write(EXPERTS), "--tp", 4, "--ep", 2, status=0) == []
    part = write({GATE: [2, 64, 32]}, keys={"split.count": 2, "split.no": 1})
    assert findings(part, status=0) == [("not-checked", "")]
    assert findings(write({"a.weight": [2, 32]}, kind=FUTURE), status=0) == [("not-checked", "a")]

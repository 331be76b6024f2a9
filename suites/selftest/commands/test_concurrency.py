"""On `host`, a kernel with a concurrency flaw fails, and fails alike each time."""

import pytest
from support import failures, plugin, quantcheck_json, replay_line


def run(seed, status, **settings):
    options = [part for item in settings.items() for part in ("--set", "=".join(item))]
    options += ["--impl", plugin("concurrency_flaws"), "--suite", "moe.reduce", "--seed", seed]
    return quantcheck_json("run", *options, status=status)


@pytest.mark.parametrize("arch", ["gfx1100", "gfx942"])
@pytest.mark.parametrize("how", ["across-blocks", "within-block"])
def test_correct_kernels_raise_no_alarm(how, arch):
    report = run(1, 0, sum=how, arch=arch)
    assert report["passed"] > 0 and report["skipped"] == 0


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(
    ("flaw", "how", "arch", "is_race"),
    [
        ("no-barrier", "across-blocks", "gfx1100", False),
        ("no-barrier", "across-blocks", "gfx942", False),
        ("plain-atomic", "across-blocks", "gfx1100", True),
        ("plain-atomic", "within-block", "gfx1100", True),
        ("wave32", "within-block", "gfx942", False),
        ("wave64", "within-block", "gfx1100", False),
    ],
)
def test_a_flaw_fails_repeatably(flaw, how, arch, is_race, seed):
    first, second = (failures(run(seed, 1, flaw=flaw, sum=how, arch=arch)) for _ in range(2))
    assert [found["message"] for found in first] == [found["message"] for found in second]
    assert ("a data race" in first[0]["message"]) == is_race

    replayed = quantcheck_json(*replay_line(first[0]), status=1)
    assert replayed["message"] == first[0]["message"]


@pytest.mark.parametrize(("flaw", "arch"), [("wave32", "gfx1100"), ("wave64", "gfx942")])
def test_an_assumed_wave_size_passes_where_it_is_right(flaw, arch):
    assert run(1, 0, flaw=flaw, sum="within-block", arch=arch)["passed"] > 0


@pytest.mark.parametrize(
    ("flaw", "words"),
    [("past-array", "index 64 is outside its array"), ("wide-shift", "is undefined")],
)
def test_undefined_behaviour_is_named_with_its_line(flaw, words):
    (found,) = failures(run(1, 1, flaw=flaw, sum="across-blocks"))
    assert found["kind"] == "crash"
    assert words in found["message"] and "concurrency_flaws.hip:" in found["message"]

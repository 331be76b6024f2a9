"""What was asked for and not judged has not passed."""

import json
from pathlib import Path

import pytest
from scripted import ENVIRONMENT, scripted
from support import misbehaving, plugin, quantcheck, quantcheck_json

NOTHING_RAN = 77
SOME = ["--suite", "moe.reduce"]


@pytest.mark.parametrize("name", ["kquant", "moe.route", "large"])
def test_a_name_of_which_nothing_is_offered(name):
    arguments = misbehaving("none", *SOME, "--suite", name, "--report", "out")
    assert f"NOT CHECKED: {name} " in quantcheck(*arguments, status=NOTHING_RAN).stdout
    report = json.loads(Path("out/report.json").read_text())
    assert report["passed"] > 0 and report["verdict"] == "nothing-checked"
    assert "<error " in Path("out/junit.xml").read_text()


def test_a_failure_outweighs_it():
    quantcheck(*misbehaving("fail", "--suite", "moe", "--suite", "kquant"), status=1)


def test_with_no_name_what_is_not_offered_is_counted():
    report = quantcheck_json(*misbehaving("none"))
    assert report["skipped"] > 0 and report["verdict"] == "passed"


def test_shards_and_their_merge_agree():
    for shard in (1, 2):
        options = ["--suite", "kquant", "--seed", 1, "--shard", f"{shard}/2", "--report", shard]
        quantcheck(*misbehaving("none", *SOME, *options), status=NOTHING_RAN)
    assert "NOT CHECKED: kquant " in quantcheck("merge", 1, 2, status=NOTHING_RAN).stdout


def test_a_shard_needs_no_case_of_a_property_that_another_shard_has():
    options = [*SOME, "--suite", "kquant.scalar_switch", "--seed", 1]
    for shard in range(1, 7):
        quantcheck("run", *options, "--shard", f"{shard}/6", "--report", shard)
    quantcheck("merge", *range(1, 7))


def test_time_that_runs_out_before_a_property_has_a_case():
    """The first call outlasts the time. Only the start of the worker comes before it."""
    at_start = "implementation.operation('moe.reduce')(print)"
    arguments = [*scripted("time.sleep(6)", at_start), *SOME, "--for", "5s"]
    report = quantcheck_json(*arguments, status=NOTHING_RAN, env=ENVIRONMENT)
    assert "moe.reduce had no case before the time was up" in report["unchecked"]


def test_calibrate_and_repro_hold_to_it_too():
    names = ["--suite", "moe.activation", "--suite", "kquant"]
    message = quantcheck("calibrate", "--impl", plugin("misbehaving"), *names, status=NOTHING_RAN)
    assert "kquant" in message.stderr
    scripted("result *= 2")
    Path("scripted.py").rename("red.py")
    scripted("pass")
    sides = ["--red", "red.py", "--green", "scripted.py"]
    quantcheck("repro", *sides, *names[:2], env=ENVIRONMENT)
    quantcheck("repro", *sides, *names, status=NOTHING_RAN, env=ENVIRONMENT)


def test_mutate_holds_to_it_too():
    names = [*SOME, "--suite", "moe.route", "--suite", "large"]
    assert "large" in quantcheck("mutate", *names, status=NOTHING_RAN).stderr


def test_replaying_a_case_that_is_refused():
    Path("refuses.py").write_text(
        "import quantcheck\n"
        "@quantcheck.Implementation(tensors='numpy').operation('moe.experts')\n"
        "def experts(call): raise quantcheck.Refusal('no')\n"
    )
    options = ["--suite", "moe.whole_path", "--mutant", "gptq-v2-read-as-v1"]
    (failure,) = quantcheck_json("run", *options, status=1)["properties"][0]["failures"]
    case = json.loads(Path(failure["file"]).read_text())
    case["params"] |= {"tp": 1, "ep": 1}
    Path("case.json").write_text(json.dumps(case))
    arguments = ["replay", "case.json", "--impl", "refuses.py"]
    assert quantcheck_json(*arguments, status=NOTHING_RAN, env=ENVIRONMENT)["status"] == "skipped"

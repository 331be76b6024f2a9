"""A failure is rerun but never retried into green, and a lost device is no failure."""

import pytest
from scripted import ENVIRONMENT, scripted
from support import failures, misbehaving, plugin, quantcheck, quantcheck_json

GONE = "if Path('gone').exists(): raise quantcheck.Unavailable('no card was found')"


def test_a_failure_that_repeats_is_deterministic():
    options = misbehaving("fail", "--suite", "moe.activation")
    assert "deterministic: it failed 5 of 5 runs" in quantcheck(*options, status=1).stdout


@pytest.mark.parametrize(("failing", "count"), [("{0}", 1), ("{0, 1, 3}", 3)])
def test_a_flake_is_counted_and_stays_a_failure(failing, count):
    # Only the first case ever fails, so no simpler one takes its place.
    flaky = f"""
        seen.append(call["input"].tobytes())
        if seen[-1] == seen[0] and seen.count(seen[0]) - 1 in {failing}:
            raise RuntimeError("now and then")
    """
    report = quantcheck_json(*scripted(flaky, "seen = []"), status=1, env=ENVIRONMENT)
    (failure,) = failures(report)
    assert (report["failed"], failure["failing_runs"], failure["runs"]) == (1, count, 5)


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        ("raise quantcheck.DeviceLost('no answer')", "no answer"),
        ("Path('gone').touch(); os.abort()", "died of signal 6"),
    ],
)
def test_a_lost_device_is_neither_a_failure_nor_a_skip(loss, words):
    script = f"calls.append(tokens)\nif len(calls) == 3: {loss}"
    report = quantcheck_json(*scripted(script, f"calls = []\n{GONE}"), status=2, env=ENVIRONMENT)
    assert (report["verdict"], report["passed"], report["failed"]) == ("incomplete", 2, 0)
    assert "the device was lost" in report["error"] and words in report["error"]


def test_a_plugin_in_c_reports_it_by_a_status():
    report = quantcheck_json(*misbehaving("device-lost", "--suite", "moe.activation"), status=2)
    assert report["failed"] == 0 and "no answer" in report["error"]


def test_no_words_turn_an_error_into_a_lost_device():
    options = scripted("raise RuntimeError('the card was lost')")
    assert quantcheck_json(*options, status=1, env=ENVIRONMENT)["verdict"] == "failed"


def test_a_failure_before_the_loss_still_fails_the_run():
    errors = "errors = [RuntimeError('bug'), quantcheck.DeviceLost('gone')]"
    options = scripted("raise errors.pop(0)", errors)
    report = quantcheck_json(*options, status=1, env=ENVIRONMENT)
    assert report["failed"] == 1 and "the device was lost" in report["error"]


def test_a_stray_write_spoils_no_later_case():
    options = misbehaving("spoil-state", "--suite", "moe.activation", "--suite", "moe.reduce")
    report = quantcheck_json(*options, "--seed", 1, status=1)
    (failure,) = failures(report)
    assert (failure["property"], failure["params"]["tokens"]) == ("moe.activation", 2)


def test_nor_does_it_in_a_comparison():
    sides = ["--red", plugin("misbehaving"), "--green", plugin("misbehaving")]
    options = ["--set", "fault=spoil-state", "--suite", "moe.activation", "--suite", "moe.reduce"]
    report = quantcheck_json("repro", *sides, *options, "--seed", 1, status=1)
    failing = [checked["id"] for checked in report["properties"] if checked["failing_on_both"]]
    assert failing == ["moe.activation"]

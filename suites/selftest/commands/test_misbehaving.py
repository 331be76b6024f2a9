"""Each way in which an implementation can go wrong is reported as that, and the run goes on."""

import pytest
from support import failures, misbehaving, quantcheck, quantcheck_json, replay_line


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        ("crash", "crash", "signal 6 (Aborted), after printing:\nlast words"),
        ("long-crash", "crash", "after printing:\nthe cause\n"),
        ("exit", "crash", "exited with status 0"),
        ("hang", "hang", "gave no answer in 3 s"),
        ("throw", "error", "out of workspace"),
        ("fail", "error", "launch failed"),
        ("refuse", "refused", "too many rows"),
        ("overrun", "out-of-bounds-write", "1 elements past its end"),
        ("underrun", "out-of-bounds-write", "1 elements before its start"),
        (
            "unwritten",
            "unwritten-output",
            "32 of 64 elements of output unwritten, the first at [1, 0]",
        ),
        ("change-input", "input-changed", "changed its input input: [0, 3] was"),
        ("read-past-input", "wrong-values", "nan"),
    ],
)
def test_fault_is_named_shrunk_and_replayed(fault, kind, words):
    timeout = 3 if fault == "hang" else 60
    options = ["--suite", "moe.activation", "--suite", "moe.reduce", "--timeout", timeout]
    report = quantcheck_json(*misbehaving(fault, "--seed", 1, *options), status=1)

    (failure,) = failures(report)
    assert (failure["property"], failure["kind"]) == ("moe.activation", kind)
    assert words in failure["message"]
    assert failure["case"].startswith("intermediate=32 extra=none tokens=2 dtype=float32 ")

    (later,) = (checked for checked in report["properties"] if checked["id"] == "moe.reduce")
    assert later["passed"] > 0

    replayed = quantcheck_json(*replay_line(failure), status=1)
    assert (replayed["kind"], replayed["message"]) == (kind, failure["message"])


def test_what_a_plugin_prints_stays_out_of_the_json():
    assert quantcheck_json(*misbehaving("chatter"))["failed"] == 0


def test_a_run_that_checked_nothing_does_not_pass():
    report = quantcheck_json(*misbehaving("offers-nothing", "--suite", "moe"), status=77)
    assert report["passed"] == 0
    assert report["skipped"] == len(report["properties"])
    assert all("offered" in reason for each in report["properties"] for reason in each["skips"])


def test_a_plugin_that_cannot_run_here_says_why():
    assert "no card was found" in quantcheck(*misbehaving("no-card"), status=77).stderr


def test_a_plugin_that_cannot_start_is_not_red():
    assert "cannot be started" in quantcheck(*misbehaving("crash-at-start"), status=2).stderr


def test_a_file_that_is_no_plugin_is_named(tmp_path):
    (tmp_path / "notes.so").write_text("not a library")
    assert "notes.so" in quantcheck("run", "--impl", "./notes.so", status=2).stderr

"""`--shard` loses no case, and `merge` gives the verdict of the whole run."""

import json
from pathlib import Path

import pytest
from scripted import ENVIRONMENT, scripted
from support import failures, misbehaving, quantcheck, quantcheck_json

GOOGLETEST = {"GTEST_SHARD_INDEX": "1", "GTEST_TOTAL_SHARDS": "3"}


def shards(options, count, statuses=(0,), env=None):
    folders = [f"shard-{number}" for number in range(1, count + 1)]
    for number, folder in enumerate(folders, 1):
        shard = ["--shard", f"{number}/{count}", "--report", folder]
        quantcheck(*options, *shard, status=statuses, env=env)
    return folders


def correct(*options):
    return misbehaving("none", "--seed", 1, *options)


def test_each_case_runs_once_over_any_number_of_shards():
    options = scripted("print(call['input'].tobytes()[:32].hex(), file=open('seen', 'a'))")

    def cases_seen(count, **variables):
        Path("seen").write_text("")
        shards(options, count, env=ENVIRONMENT | variables)
        return sorted(Path("seen").read_text().split())

    whole = cases_seen(1)
    assert len(set(whole)) >= 12
    assert cases_seen(3, **GOOGLETEST) == cases_seen(7) == whole


@pytest.mark.parametrize("count", [1, 3, 7, 20])
def test_the_merged_report_is_that_of_the_whole_run(count):
    whole = quantcheck_json(*correct())
    folders = shards(correct(), count, statuses=(0, 77))
    merged = quantcheck_json("merge", *folders[::-1], "--report", "merged")
    assert json.loads(Path("merged/report.json").read_text()) == merged
    for parts, checked in zip(merged["properties"], whole["properties"], strict=True):
        del parts["median_bound_over_value"], checked["median_bound_over_value"]
        # Shards add their slopes in another order.
        gains = {group: pytest.approx(sums) for group, sums in checked.pop("gains").items()}
        assert parts.pop("gains") == gains
    assert merged == whole


def test_edge_classes_are_judged_over_all_the_shards():
    folders = shards(correct("--suite", "moe.activation", "--cases", 2), 2)
    assert "no case was in these edge classes" in quantcheck("merge", *folders, status=1).stdout


def test_one_failing_shard_fails_the_whole():
    options = misbehaving("read-past-input", "--seed", 1, "--suite", "moe.activation")
    folders = shards(options, 12, statuses=(0, 1, 77))
    reports = [json.loads(Path(folder, "report.json").read_text()) for folder in folders]
    assert {"passed", "failed"} <= {report["verdict"] for report in reports}
    merged = quantcheck_json("merge", *folders, status=1)
    assert failures(merged) == [found for report in reports for found in failures(report)][:1]


def test_a_missing_shard_is_noticed():
    first, _, third = shards(correct(), 3)
    merged = quantcheck_json("merge", first, f"{third}/report.json", status=2)
    assert (merged["verdict"], merged["error"]) == ("incomplete", "shard 2/3 is missing")


def test_an_incomplete_shard_is_noticed():
    folders = shards(correct(), 2)
    file = Path(folders[1], "report.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"error": "interrupted"}))
    assert "shard 2/2: interrupted" in quantcheck("merge", *folders, status=2).stderr


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (misbehaving("none", "--seed", 2, "--shard", "2/2"), "the seed differs"),
        (correct("--shard", "2/3"), "the number of shards differs"),
        (correct("--shard", "2/2", "--tier", "standard"), "the tier differs"),
        (correct("--shard", "2/2", "--suite", "moe"), "the selection of cases differs"),
        (correct("--shard", "2/2", "--cases", 30), "the selection of cases differs"),
        (["run", "--suite", "moe.reduce", "--seed", 1], "the implementation differs"),
        (correct("--shard", "1/2"), "is shard 1/2 a second time"),
    ],
)
def test_only_shards_of_one_run_are_merged(other, words):
    quantcheck(*correct("--shard", "1/2", "--report", "one"))
    quantcheck(*other, "--report", "other")
    message = quantcheck("merge", "one", "other", status=2).stderr
    assert "other/report.json" in message and words in message


@pytest.mark.parametrize(("fault", "status"), [("overrun", 0), ("none", 1)])
def test_a_stale_entry_is_judged_over_all_the_shards(fault, status):
    entry = {
        "property": "moe.activation",
        "architecture": "*",
        "link": "7",
        "expires": "2999-01-01",
    }
    known = {"format": "quantcheck-expected-failures", "version": 1, "entries": [entry]}
    Path("known.json").write_text(json.dumps(known))
    options = misbehaving(fault, "--seed", 1, "--suite", "moe.activation", "--expect", "known.json")
    merged = quantcheck_json("merge", *shards(options, 12, statuses=(0, 77)), status=status)
    assert len(merged["stale_entries"]) == status


@pytest.mark.parametrize("shard", ["0/3", "4/3", "1", "1/", "/3", "1/3x", "-1/3", "1/99999999"])
def test_a_bad_shard_is_refused(shard):
    assert "I/N" in quantcheck("run", "--seed", 1, f"--shard={shard}", status=2).stderr


def test_shards_need_one_seed():
    assert "needs --seed" in quantcheck("run", "--shard", "1/2", status=2, seed="fresh").stderr

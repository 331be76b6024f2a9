"""--emulate: what is a pass, whose fault a stop is, and that every report says so."""

import json
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from scripted import ENVIRONMENT, scripted
from support import SOURCE, failures, plugin, quantcheck, quantcheck_json, replay_line, rocm_plugin

EMULATED = "as gfx942 machine code, emulated on the CPU"
NOTHING_LAUNCHED = "launched no AMD kernel"
LIMIT = "a limit of quantcheck"

pytestmark = pytest.mark.usefixtures("built_for_amd")
either_reaction = pytest.mark.parametrize("on_error", ["ignore", "abort"])


@pytest.fixture
def built_for_amd():
    rocm_plugin()


def flawed(flaw, on_error="ignore"):
    settings = ["--set", f"flaw={flaw}", "--set", f"on_error={on_error}"]
    return ["--impl", plugin("stopped_kernels"), "--emulate", "gfx942", *settings]


def saved_failure():
    return failures(
        quantcheck_json("run", *flawed("stray-read"), "--suite", "moe.reduce", status=1)
    )[0]


def test_every_report_says_that_the_run_was_emulated():
    for shard in (1, 2):
        options = ["--seed", 1, "--shard", f"{shard}/2", "--report", shard]
        assert (
            EMULATED in quantcheck("run", *flawed("none"), "--suite", "moe.reduce", *options).stdout
        )
    printed = quantcheck("merge", 1, 2, "--report", "merged").stdout
    assert EMULATED in printed and "wave instructions" in printed

    report, *shards = (
        json.loads(Path(each, "report.json").read_text()) for each in ("merged", "1", "2")
    )
    assert report["emulated"] == "gfx942"
    waves = [each["properties"][0]["instructions"]["s_endpgm"] for each in (report, *shards)]
    assert waves[0] == waves[1] + waves[2]
    junit = ElementTree.parse("merged/junit.xml")
    assert junit.find(".//property[@name='emulated']").get("value") == "gfx942"
    assert EMULATED in Path("merged/report.html").read_text()


def test_a_variable_in_the_environment_emulates_nothing():
    environment = {"QUANTCHECK_EMULATE": "gfx942", "HIP_VISIBLE_DEVICES": "-1"}
    result = quantcheck("run", "--impl", "builtin-rocm", status=77, env=environment)
    assert "no AMD GPU was found" in result.stderr


@either_reaction
@pytest.mark.parametrize(
    ("flaw", "kind", "kernel"),
    [("stray-read", "crash", "read_far_away"), ("endless", "hang", "wait_for_zero")],
)
def test_a_fault_is_the_kernels_failure(flaw, kind, kernel, on_error):
    report = quantcheck_json("run", *flawed(flaw, on_error), "--suite", "moe.reduce", status=1)
    (failure,) = failures(report)
    assert failure["kind"] == kind and kernel in failure["message"]


@either_reaction
@pytest.mark.parametrize(
    ("flaw", "name"), [("instruction", "s_ttracedata"), ("call", "hipIpcGetMemHandle")]
)
def test_a_limit_is_named_and_is_nobodys_failure(flaw, name, on_error):
    report = quantcheck_json("run", *flawed(flaw, on_error), "--suite", "moe.reduce", status=77)
    assert report["passed"] == report["failed"] == 0 and report["skipped"] > 1
    assert any(LIMIT in text and name in text for text in report["unchecked"])


def test_one_case_at_a_limit_keeps_every_command_from_passing():
    options = [*flawed("instruction-in-decode"), "--suite", "moe.reduce"]
    report = quantcheck_json("run", *options, "--report", "out", status=77)
    assert report["passed"] > 0 and report["skipped"] > 0
    assert LIMIT in quantcheck("merge", "out", status=77).stdout
    assert LIMIT in quantcheck("calibrate", *options, status=77).stderr
    assert (
        LIMIT in quantcheck("mutate", *options, "--bugs", SOURCE / "golden/bugs", status=77).stderr
    )
    both = ["--red", plugin("stopped_kernels"), "--green", plugin("stopped_kernels")]
    assert LIMIT in quantcheck("repro", *both, *options[2:], status=77).stdout


@pytest.mark.parametrize("command", ["run", "calibrate"])
def test_code_that_launches_nothing_is_no_emulated_pass(command):
    options = [*scripted("")[1:], "--emulate", "gfx942"]
    result = quantcheck(command, *options, status=77, env=ENVIRONMENT)
    assert NOTHING_LAUNCHED in result.stdout + result.stderr


def test_a_saved_case_remembers_the_architecture():
    failure = saved_failure()
    assert json.loads(Path(failure["file"]).read_text())["implementation"]["emulate"] == "gfx942"
    assert quantcheck_json(*replay_line(failure), status=1)["emulated"] == "gfx942"

    replay = ["replay", failure["file"], "--impl"]
    assert EMULATED in quantcheck(*replay, plugin("stopped_kernels")).stdout
    assert "emulated" not in quantcheck_json(*replay, "builtin")
    quantcheck(
        *replay, "builtin-rocm", "--emulate", "none", status=77, env={"HIP_VISIBLE_DEVICES": "-1"}
    )
    limited = quantcheck_json("replay", failure["file"], *flawed("instruction"), status=77)
    assert LIMIT in limited["reason"]


def test_a_case_that_launches_nothing_does_not_replay_as_emulated():
    host_library = rocm_plugin().with_name("builtin.so")
    replayed = quantcheck_json("replay", saved_failure()["file"], "--impl", host_library, status=77)
    assert NOTHING_LAUNCHED in replayed["reason"]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--emulate", "gfx94"], 2, "did you mean gfx942?"),
        (["--emulate", "gfx942", "--sanitize"], 2, "--sanitize is for a GPU"),
        (["--emulate", "gfx942", "--impl", "builtin"], 77, "use --impl builtin-rocm"),
        (["--emulate", "gfx942", "--set", "arch=gfx1100"], 77, "cannot emulate gfx1100"),
    ],
)
def test_what_cannot_be_emulated_is_refused(options, status, message):
    assert message in quantcheck("run", *options, status=status).stderr


def test_the_manuals_hip_file_passes_and_a_fault_in_it_names_its_line():
    source = (SOURCE / "docs/examples/reduce.hip").read_text()
    line = "      sum += weights[slot] * input[slot * hidden + channel];"
    for name, text in (("good", line), ("bad", line.replace("* hidden", "* hidden * 4096"))):
        Path(f"{name}.hip").write_text(source.replace(line, text))
        command = [SOURCE / "ci/hipcc", "--offload-arch=gfx1201", "-shared", f"{name}.hip"]
        subprocess.run([*command, "-o", f"{name}.so"], check=True)

    options = ["--suite", "moe.reduce", "--emulate"]
    quantcheck("run", "--impl", "./good.so", *options, "gfx1201")
    report = quantcheck_json("run", "--impl", "./bad.so", *options, "gfx1201", status=1)
    assert f"bad.hip:{source.splitlines().index(line) + 1}" in failures(report)[0]["message"]
    other = quantcheck_json("run", "--impl", "./good.so", *options, "gfx942", status=77)
    assert other["failed"] == 0

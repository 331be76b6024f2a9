"""Faults that small, mild and stateless cases let through, under the default preset."""

import os
import re
from pathlib import Path

import pytest
from c_examples import DEFAULT_NUMERICS, LINEAR, MOE, TRUNCATING, compiled
from scripted import ENVIRONMENT
from support import failures, plugin, quantcheck, quantcheck_json, replay_line, shared

STORE = "y[token * n + row] = to_bf16(sum);"
WEIGHT = "y[i] += weights[slot] *"
GATE = "const float g = dot(gate, experts[slot], unit, x);"
CACHED = (
    (
        "  for (int64_t token = 0; token < m; ++token) {",
        """static uint16_t kept[1 << 16]; static int64_t size; static uint16_t first;
    if (size == m * n && first == x[0]) { memcpy(y, kept, 2 * size); return QC_OK; }
    size = m * n <= 1 << 16 ? m * n : 0; first = x[0];
    for (int64_t token = 0; token < m; ++token) {""",
    ),
    (STORE, STORE + " if (size) kept[token * n + row] = to_bf16(sum);"),
)


def run(source, name, *edits):
    return ["run", "--impl", compiled(source, DEFAULT_NUMERICS, *edits), "--suite", name]


@pytest.mark.parametrize(
    ("name", "edits"),
    [
        ("linear.exact", [(STORE, "y[token * n + row] = to_bf16(sum * (m == 1 ? 1.003F : 1));")]),
        (
            "linear.batch_sizes",
            [(STORE, "y[token * n + row] = to_bf16(sum * (m == 2048 ? 1.003F : 1));")],
        ),
        ("linear.sizes", [("first < k; first", "first < k && first < 16384; first")]),
        (
            "linear.sizes",
            [("(row * k + first) / group_size", "((row & 32767) * k + first) / group_size")],
        ),
        ("linear.magnitudes", [("sum += part *", "sum += (part > 65504 ? 65504 : part) *")]),
        ("linear.magnitudes", [("sum += part *", "sum += (scales[group] < 0x3380 ? 0 : part) *")]),
        ("linear.state", CACHED),
        ("moe.exact", [(WEIGHT, "y[i] += (experts[slot] == 3 ? 1.003F : 1) * weights[slot] *")]),
        ("moe.magnitudes", [(GATE, GATE.replace("= dot", "= fminf(500, dot").replace(";", ");"))]),
        ("moe.magnitudes", [(WEIGHT, "y[i] += (weights[slot] < 1e-3F ? 0 : weights[slot]) *")]),
        ("moe.magnitudes", [(WEIGHT, "y[i] += fminf(weights[slot], 2) *")]),
    ],
)
def test_a_fault_fails(name, edits):
    source = LINEAR if name.startswith("linear") else MOE
    (failure,) = failures(quantcheck_json(*run(source, name, *edits), status=1))
    assert failure["kind"] == "wrong-values"


def test_an_inexact_accumulator_is_still_judged_at_large_sizes():
    variant = ["--set", "variant=truncating-accumulator", "--set", "dtype=float16"]
    options = ["--impl", plugin("correct_variants"), *variant, "--suite", "moe.sizes"]
    report = quantcheck_json("run", *options)
    assert report["skipped"] < report["passed"] / 10


def test_a_truncating_store_fails_the_test_of_gain_alone():
    options = run(MOE, "moe.gain", TRUNCATING)
    report = quantcheck_json(*options, "--report", "out", status=1)
    assert report["failed"] == 0
    assert "too small" in report["properties"][0]["bias"]
    assert "the outputs are biased" in Path("out/junit.xml").read_text()
    quantcheck(*options, "--numerics", "truncating")


def test_merged_shards_see_a_gain_that_none_sees_alone():
    options = run(MOE, "moe.gain", (WEIGHT, "y[i] += 1.003F * weights[slot] *"))
    for shard in range(1, 9):
        quantcheck(*options, "--shard", f"{shard}/8", "--report", f"shard-{shard}")
    printed = quantcheck("merge", *sorted(Path().glob("shard-*")), status=1).stdout
    assert re.search(
        r"all outputs: they are 0\.[23]\d?% too large on average over 64 cases", printed
    )


def test_calibrate_finds_the_preset_that_a_bias_needs():
    arguments = run(MOE, "moe.gain", TRUNCATING)[1:]
    printed = quantcheck("calibrate", *arguments).stdout
    assert "test of gain" in printed
    assert "Declare numerics as" in printed


def test_the_summary_says_what_could_be_seen():
    printed = quantcheck(*run(MOE, "moe.gain"), "--verbose").stdout
    least = re.search(
        r"moe could see a gain that is ([\d.]+)% off, and sizes up to experts=2 ", printed
    )
    assert 0 < float(least[1]) < 0.25


@pytest.mark.parametrize(
    ("read", "words"),
    [
        ("scales[group + 1]", "past the end of scales"),
        ("x[token * k - 1]", "before the start of input"),
    ],
)
def test_a_read_whose_value_is_thrown_away_fails(read, words):
    edit = ("float part = 0;", f"float part = 0; volatile uint16_t unused = {read}; (void)unused;")
    quantcheck(*run(LINEAR, "linear.whole_path", edit))
    (failure,) = failures(quantcheck_json(*run(LINEAR, "linear.fences", edit), status=1))
    assert (failure["kind"], words in failure["message"]) == ("crash", True)
    quantcheck(*replay_line(failure), status=1)


def test_an_output_that_is_still_being_written_fails():
    late = """#include <threads.h>
    static uint16_t* late_place; static uint16_t late_value;
    static int later(void* unused) {
      thrd_sleep(&(struct timespec){.tv_nsec = 1000000}, unused);
      *late_place = late_value; return 0;
    }
    static qc_status linear_apply"""
    start = """late_place = y; late_value = y[0]; y[0] ^= 1;
    thrd_t thread; thrd_create(&thread, later, NULL); thrd_detach(thread);
    return QC_OK;\n}\n\nqc_status"""
    edits = [("static qc_status linear_apply", late), ("return QC_OK;\n}\n\nqc_status", start)]
    found = failures(quantcheck_json(*run(LINEAR, "linear.state", *edits), status=1))
    assert "late-write" in {failure["kind"] for failure in found}


PYTHON = """
import ctypes, threading
import numpy as np, quantcheck
implementation = quantcheck.Implementation({{"dtypes": "float16"}}, tensors="numpy")

@implementation.operation("linear.apply")
def apply(call):
    x, y = call["input"], call["output"]
    scales = call["scales"].astype(np.float32).repeat(call["group_size"], axis=1)
    y[...] = x.astype(np.float32) @ ((call["codes"] - np.float32(8)) * scales).T
    {fault}
"""


@pytest.mark.parametrize(
    ("name", "fault", "kind"),
    [
        ("linear.fences", "ctypes.string_at(x.ctypes.data + x.nbytes, 2)", "crash"),
        ("linear.state", "threading.Timer(0.002, lambda: y.__imul__(1.002)).start()", "late-write"),
    ],
)
def test_the_python_worker_sees_them_too(name, fault, kind):
    options = ["run", "--impl", "kernel.py", "--suite", name]
    Path("kernel.py").write_text(PYTHON.format(fault=""))
    quantcheck(*options, env=ENVIRONMENT)
    Path("kernel.py").write_text(PYTHON.format(fault=fault))
    found = failures(quantcheck_json(*options, "--cases", 2, status=1, env=ENVIRONMENT))
    assert kind in {failure["kind"] for failure in found}


def test_a_declared_launch_is_asked_for():
    declared = (
        '"numerics", "default");',
        '"numerics", "default"); registry->declare(registry, "launches", "graph");',
    )
    fault = (STORE, 'y[token * n + row] = to_bf16(*call->text(call, "launch", "") ? 0 : sum);')
    (failure,) = failures(quantcheck_json(*run(LINEAR, "linear.state", declared, fault), status=1))
    assert failure["params"]["launch"] == "graph"
    quantcheck("replay", failure["file"], "--impl", compiled(LINEAR), status=77)


def test_sanitize_starts_the_worker_under_the_tool_without_guard_bands():
    options = [
        *run(LINEAR, "linear.exact", (STORE, STORE + " if (input->storage != x) y[0] = 1;")),
        "--sanitize",
    ]
    assert (
        "needs compute-sanitizer"
        in quantcheck(*options, status=77, env={"PATH": "", "ROCM_PATH": "."}).stderr
    )
    tool = Path("compute-sanitizer")
    tool.write_text('#!/bin/sh\necho "$2" >started\nshift 8\nexec "$@"\n')
    tool.chmod(0o755)
    quantcheck(*options, env={"PATH": f"{Path.cwd()}:{os.environ['PATH']}"})
    assert Path("started").read_text() == "memcheck\n"


SCHEME = (
    "bits=4 group_size=32 block_rows=1 symmetric=true act_order=false dtype=bfloat16 data=dense "
    "seed=1"
)
DENSE = f"property=linear.whole_path layout=unpacked {SCHEME} m=1 n=96 k=96 bias=true"
EXPERTS = (
    f"property=moe.whole_path layout=compressed-tensors-int4 {SCHEME} experts=3 top_k=2 hidden=96 "
    "intermediate=32 tokens=2 tp=1 ep=1 routing=random layer=0 files=1"
)


@pytest.mark.parametrize(
    ("source", "case", "narrow"),
    [
        (
            LINEAR,
            f"{DENSE} huge=weights",
            ("codes[row * k + col]", "codes[(uint16_t)(row * k + col)]"),
        ),
        (LINEAR, f"{DENSE} huge=input", ("x[token * k + col]", "x[(uint16_t)(token * k + col)]")),
        (
            MOE,
            f"{EXPERTS} huge=weights",
            ("words[k / 8] >>", "words[((uint16_t)(row * inputs) + k) / 8 - row * inputs / 8] >>"),
        ),
    ],
    ids=["weights", "input", "experts"],
)
def test_an_index_that_wraps_in_a_contiguous_tensor_fails(source, case, narrow):
    """With 2^16 elements in place of 2^31, which would take gigabytes."""
    options = ["--tier", "comprehensive", "--case", f"{case} elements=65536"]
    assert quantcheck_json(*run(source, "large.contiguous"), *options)["passed"] == 1
    quantcheck(*run(source, "large.contiguous", narrow), *options, status=1)


def test_the_faults_that_the_release_let_through():
    library = compiled(shared("cases/kernels/planted_moe.c").read_text(), name="planted")
    options = ["run", "--impl", library, "--suite"]
    for name, faults in [("moe.exact", "all-1 last-expert-1 clamp10"), ("moe.gain", "truncate")]:
        for fault in faults.split():
            quantcheck(*options, name, "--set", f"v={fault}", status=1)
    quantcheck(*options, "moe.probes", "--set", "v=ok-zero-after", "--set", "f16=1", "--seed", 4)
    quantcheck(*options, "moe.whole_path", "--set", "v=ok-stages", "--numerics", "rounded-stages")

"""`export`: a test that is red with the bug and green without it, and needs no quantcheck."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from c_examples import LINEAR, compiled
from exported import FIXED, complaint_of, export, failing_case, googletest_of, run_alone, write_case
from scripted import ENVIRONMENT, scripted
from support import SOURCE, failures, misbehaving, plugin, quantcheck, quantcheck_json, witness_case
from tensor_files import read_raw

NO_ZERO_POINT = ("- zero_points[group]", "- 8 + 0 * zero_points[group]")
FAULTS = {
    "crash": "crashed",
    "exit": "crashed",
    "hang": "no answer",
    "throw": "crashed",
    "refuse": "refused: too many rows",
    "fail": "error: launch failed",
    "overrun": "wrote outside output",
    "underrun": "wrote outside output",
    "change-input": "changed its input",
    "read-past-input": "are wrong",
    "unwritten": "unwritten",
}
# Between them, their tests use each function of the harness.
GOOGLETEST_BUGS = [
    ("fp8-rms-scale-relabelled", "fp8.rms_quant"),
    ("fp8-rms-scale-relabelled", "fp8.into_gemm"),
    ("tied-experts-skipped", "moe.route"),
    ("fp6-lowest-is-small", "quantize.activations"),
    ("fused-moe-int32-strides", "large.moe"),
    ("wmma-switch-ignored", "kquant.scalar_switch"),
    ("ep-divisibility-check-floors", "loading.ranks"),
    ("layer-1-matches-layer-10", "loading.exclusion"),
    ("act-order-w2-scales-sharded", "moe.processing"),
]


def linear_failure():
    library = compiled(LINEAR, NO_ZERO_POINT)
    return failing_case("run", "--impl", library, "--suite", "linear.whole_path"), library


def files_in(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def test_a_plug_in_is_red_until_it_is_rebuilt_with_the_fix():
    case, library = linear_failure()
    exported = quantcheck_json("export", case, "--impl", library, "--out", "out", trigger=True)
    pytest_run = (sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "out")
    assert "elements of output are wrong" in run_alone(*pytest_run).stdout
    compiled(LINEAR)
    assert "1 passed" in run_alone(*pytest_run).stdout

    stored = {file.suffixes[0]: set(read_raw(file)) for file in Path("out").glob("*.safetensors")}
    assert stored[".inputs"] >= {"input", "codes", "scales", "zero_points"}
    assert stored[".expected"] == {"expected", "bound"}
    report = Path(exported["report"]).read_text()
    for words in ("Version", "Device", "fails when symmetric is false", "Expected", "expected"):
        assert words in report
    for file in Path("out").rglob("*.py"):
        assert not re.search(r"(from|import) quantcheck", file.read_text())


def test_a_case_that_passes_makes_a_test_that_can_fail():
    case, broken = linear_failure()
    exported = export(case, "--impl", compiled(LINEAR, name="right"))
    assert exported["status"] == "passed"
    assert complaint_of(exported) is None
    assert "are wrong" in complaint_of(exported, KERNEL_UNDER_TEST=broken)


def misbehaviour(fault):
    # The faults begin at two rows.
    case = {"format": "quantcheck-case", "version": 1, "property": "moe.activation"}
    params = {"dtype": "float32", "tokens": 3, "intermediate": 8, "seed": 1}
    options = [*misbehaving(fault)[1:], "--timeout", 0.5 if fault == "hang" else 30]
    return export(write_case(case | {"params": params}), *options)


@pytest.mark.parametrize("fault", FAULTS)
def test_each_kind_of_failure_is_red(fault):
    assert FAULTS[fault] in complaint_of(misbehaviour(fault))


def test_after_a_crash_the_values_are_still_judged():
    arguments = scripted("os.abort()")
    exported = export(
        failing_case(*arguments, env=ENVIRONMENT), "--impl", "scripted.py", env=ENVIRONMENT
    )
    assert "crashed" in complaint_of(exported)
    scripted("result *= 1.01")
    assert "are wrong" in complaint_of(exported)
    scripted("pass")
    assert complaint_of(exported) is None


def test_a_refusal_passes_only_outside_the_declaration():
    refusal = ("input->dtype != QC_BFLOAT16 ||", "")
    library = compiled(LINEAR, refusal)
    case = failing_case("run", "--impl", library, "--suite", "linear.undeclared")
    exported = export(case, "--impl", library)
    assert complaint_of(exported)
    compiled(LINEAR)
    assert complaint_of(exported) is None

    declared = export(linear_failure()[0], "--impl", library)
    compiled(LINEAR, ("!= 4", "== 4"))
    assert "refused" in complaint_of(declared)


def test_a_test_that_cannot_check_is_not_green():
    arguments = scripted("result *= 2")
    exported = export(
        failing_case(*arguments, env=ENVIRONMENT), "--impl", "scripted.py", env=ENVIRONMENT
    )
    scripted("pass", at_start="raise quantcheck.Unavailable('no GPU')")
    assert "cannot start: no GPU" in complaint_of(exported)
    Path("other.py").write_text(
        "import quantcheck\n"
        "quantcheck.Implementation({}, tensors='numpy').operation('moe.reduce')(print)\n"
    )
    assert "does not offer" in complaint_of(exported, KERNEL_UNDER_TEST="other.py")
    scripted("pass")
    next(Path("out").glob("*.expected.safetensors")).unlink()
    assert run_alone(sys.executable, exported["test"]).returncode == 1


QUANTIZER = """
import numpy as np, quantcheck

declared = {"quantize.formats": "int8-token-asymmetric", "dtypes": "float32"}
implementation = quantcheck.Implementation(declared, tensors="numpy")

@implementation.operation("quantize.activations")
def quantize(call):
    x = call["input"]
    low, high = x.min(1, keepdims=True), x.max(1, keepdims=True)
    scales = np.where(high > low, (high - low) / 255, CONSTANT).astype(np.float32)
    safe = np.where(scales == 0, 1, scales)
    zeros = np.round(-128 - low / safe)
    codes = np.clip(np.round(x / safe) + zeros, -128, 127)
    return {"codes": codes.astype(np.int8), "scales": scales, "zero_points": zeros.astype(np.int32)}
"""


def test_a_constant_that_is_lost_is_red(this_python):
    Path("q.py").write_text(QUANTIZER.replace("CONSTANT", "0"))
    report = quantcheck_json("run", "--impl", "q.py", "--suite", "quantize.activations", status=1)
    (failure,) = failures(report)
    assert "which is lost" in failure["message"]
    exported = export(failure["file"], "--impl", "q.py")
    assert "constant rows" in complaint_of(exported)
    Path("q.py").write_text(QUANTIZER.replace("CONSTANT", "abs(low) / 255"))
    assert complaint_of(exported) is None


KEEPS_FLOATS = """
import numpy as np
import quantcheck

declared = {"dtypes": "float16", "linear.bits": 8, "linear.features": "channel"}
declared |= {"linear.activations": "int8-token"}
implementation = quantcheck.Implementation(declared, tensors="numpy")

@implementation.operation("linear.apply")
def apply(call):
    call.fact("activations", "float")
    weights = (call["codes"] - 128.0) * call["scales"].astype(np.float64)
    BUG
    return (call["input"] @ weights.T).astype(np.float16)
"""


@pytest.mark.parametrize("bug", ["assert False", "return None"])
def test_a_call_that_fails_is_judged_by_the_facts_that_it_stated(bug, this_python):
    Path("k.py").write_text(KEEPS_FLOATS.replace("BUG", bug))
    case = failing_case("run", "--impl", "k.py", "--suite", "linear.whole_path", "--cases", 1)
    exported = export(case, "--impl", "k.py")
    assert complaint_of(exported)
    Path("k.py").write_text(KEEPS_FLOATS.replace("BUG", ""))
    assert complaint_of(exported) is None


def test_a_skipped_case_is_not_exported():
    case = write_case(witness_case("gptq-v2-read-as-v1", "moe.processing"))
    export(case, "--impl", compiled(LINEAR), status=77)
    assert not Path("out").exists()


def test_no_code_is_taken_from_the_file():
    case, library = linear_failure()
    message = quantcheck("export", case, "--out", "out", status=2).stderr
    assert f"quantcheck export {case} --impl {library} --out out" in message


def test_nothing_in_the_folder_is_lost():
    case, library = linear_failure()
    Path("out").mkdir()
    Path("out/test_mine.py").write_text("mine")
    first = export(case, "--impl", library)
    before = files_in("out")
    assert export(case, "--impl", library) == first
    assert files_in("out") == before

    export(write_case(witness_case("gptq-v2-read-as-v1", "moe.processing")))
    assert files_in("out").items() > before.items()

    Path(first["test"]).write_text("edited")
    Path(first["report"]).unlink()
    before = files_in("out")
    assert first["test"] in export(case, "--impl", library, status=2)["error"]
    assert files_in("out") == before


def test_a_test_in_the_checkout_of_its_library_moves_with_it():
    case, library = linear_failure()
    Path("project/.git").mkdir(parents=True)
    shutil.move(library, "project")
    test = Path(export(case, "--impl", "project/kernel.so", out="project/tests")["test"])
    Path("project").rename("moved")
    assert "are wrong" in complaint_of({"test": f"moved/tests/{test.name}"})


def hostile_export():
    text = 'a "b" \\ \'\'\' """ */ ``` <b>\u00e9\U0001f600 $(touch ran) {0}'
    library = shutil.copy(plugin("misbehaving"), f"./{text.replace('/', '')}.so")
    case = failing_case(*misbehaving("fail", "--suite", "moe.activation"))
    return export(case, "--impl", library, "--set", f"fault={text}\nimport ran"), text


def test_names_stay_text():
    exported, text = hostile_export()
    assert complaint_of(exported) is None
    report = Path(exported["report"]).read_text()
    assert f"- Option: ```` fault={text} import ran ````\n" in report

    arguments = scripted("raise ValueError('\\n```\\n# mine\\x1b[0m')")
    exported = export(
        failing_case(*arguments, env=ENVIRONMENT), "--impl", "scripted.py", env=ENVIRONMENT
    )
    assert "\n```\n# mine\\x1b[0m\n````\n" in Path(exported["report"]).read_text()


def test_the_googletest_files_agree():
    bugs = [
        export(write_case(witness_case(bug, test), mutants=[bug])) for bug, test in GOOGLETEST_BUGS
    ]
    faults = [misbehaviour(fault) for fault in FAULTS]
    hostile, _ = hostile_export()
    passes = googletest_of([*bugs, *faults, hostile])
    for exported in bugs:
        assert (passes(exported), passes(exported, **FIXED)) == (False, True), exported["test"]
    assert not any(passes(exported) for exported in faults)
    assert passes(hostile)


def test_an_engines_test_calls_the_engine(this_python):
    pytest.importorskip("torch")
    case = {"format": "quantcheck-case", "version": 1, "property": "linear.whole_path"}
    params = witness_case("skinny-gemm-drops-bias", "linear.whole_path")["params"] | {
        "layout": "unpacked",
        "bits": 4,
        "group_size": 32,
        "block_rows": 1,
        "symmetric": True,
        "dtype": "bfloat16",
        "n": 32,
        "k": 128,
        "bias": False,
    }
    exported = export(write_case(case | {"params": params}, name="torch-int4"))
    assert complaint_of(exported) is None
    adapter = Path("out/kernel_harness/_adapters/torch_int4.py")
    assert "_weight_int4pack_mm" in adapter.read_text()
    assert not Path("out/kernel_harness/_adapters/vllm").exists()


@pytest.mark.parametrize(
    "page", sorted((SOURCE / "golden/expected").glob("*.md")), ids=lambda page: page.stem
)
def test_each_open_bug_has_a_saved_case(page):
    for section in page.read_text().split("\n## ")[1:]:
        if section.startswith("Seen outside the checks"):
            continue
        (name,) = re.findall(r"\[Saved case\]\(([^)]+)\)", section)
        assert json.loads((page.parent / name).read_text())["implementation"]["name"] == page.stem
        # It opens whole, whatever the built-in makes of it.
        quantcheck("replay", page.parent / name, "--impl", "builtin", status=(0, 1, 77))

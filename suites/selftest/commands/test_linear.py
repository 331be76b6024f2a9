"""The linear suite, on the manual's examples and on every scheme in plain PyTorch."""

import json
from pathlib import Path

import pytest
from c_examples import LINEAR, compiled
from support import SOURCE, failures, quantcheck, quantcheck_json

SCHEMES = Path(__file__).with_name("torch_schemes.py")


def checked(implementation, name, *options, status=0):
    report = quantcheck_json(
        "run", "--impl", implementation, "--suite", name, *options, status=status
    )
    return report["properties"][0]


def test_the_c_example_passes_at_every_size():
    report = quantcheck_json("run", "--impl", compiled(LINEAR), "--suite", "linear")
    by_id = {each["id"]: each for each in report["properties"]}
    assert [name for name, each in by_id.items() if not each["passed"]] == ["linear.sharding"]
    assert min(by_id["linear.sizes"]["largest"][size] for size in "nk") > 32768
    assert by_id["linear.batch_sizes"]["largest"]["m"] == 8200


def test_without_a_declaration_only_symmetric_int4_is_sent():
    strict = (
        'call->integer(call, "bits", 0) != 4',
        'call->integer(call, "bits", 0) != 4 || !call->integer(call, "symmetric", 0) || '
        'call->tensor(call, "bias") != NULL || strcmp(call->text(call, "layout", ""), "unpacked")',
    )
    library = compiled(LINEAR, strict, ('"asymmetric bias"', '""'))
    assert {"group 32", "group 64", "group 128"} < checked(library, "linear.whole_path")[
        "edges"
    ].keys()


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (("- zero_points[group]", "- 8 + 0 * zero_points[group]"), "zero point"),
        (("if (bias != NULL)", "if (bias != NULL && 0)"), "the bias is not added"),
    ],
)
def test_the_cause_is_named(edit, cause):
    (failure,) = checked(compiled(LINEAR, edit), "linear.whole_path", status=1)["failures"]
    assert cause in failure["cause"]["words"]
    assert failure["params"]["m"] == 1


def test_a_failure_that_is_only_rounding_names_the_numerics_that_pass():
    rounded = ("(float)level;", "from_bf16(to_bf16((float)level * from_bf16(scales[group])));")
    library = compiled(LINEAR, ("part * from_bf16(scales[group])", "part"), rounded)
    run = ["run", "--impl", library, "--suite", "linear.whole_path"]
    (failure,) = failures(quantcheck_json(*run, status=1, trigger=True))
    quantcheck("replay", failure["file"], "--impl", library, status=1)
    quantcheck("replay", failure["file"], "--impl", library, "--numerics", failure["passes_as"])
    assert "quantcheck calibrate" in quantcheck(*run, status=1, trigger=True).stdout

    compiled(LINEAR, ("(float)level;", "(float)(level * level);"))
    assert "passes_as" not in failures(quantcheck_json(*run, status=1, trigger=True))[0]


def test_a_width_that_is_neither_refused_nor_right_fails():
    edits = [
        ('call->integer(call, "bits", 0) != 4', "0"),
        ("codes[row * k + col]", "(codes[row * k + col] & 15)"),
    ]
    (failure,) = checked(compiled(LINEAR, *edits), "linear.undeclared", status=1)["failures"]
    assert "bits; refuse such a case" in failure["message"]


@pytest.mark.parametrize("layout", ["gptq-v2", "awq", "compressed-tensors-int4"])
def test_a_checkpoint_reaches_a_kernel_that_knows_no_format(layout):
    quantcheck("generate", "--layout", layout, "--family", "llama", "--out", "model")
    result = checked(compiled(LINEAR), "linear", "--checkpoint", "model")
    assert result["notes"][f"{layout} was sent as unpacked"] == result["passed"] > 10
    wrong = compiled(LINEAR, ("from_bf16(scales[group])", "from_bf16(scales[0])"))
    checked(wrong, "linear", "--checkpoint", "model", status=1)


def test_a_checkpoint_that_it_cannot_take_is_not_a_pass():
    quantcheck("generate", "--layout", "fp8-block", "--family", "llama", "--out", "model")
    result = checked(compiled(LINEAR), "linear", "--checkpoint", "model", status=77)
    assert any("fp8-block is not in linear.layouts" in reason for reason in result["skips"])


def test_a_dense_models_sizes():
    config = {"model_type": "llama", "hidden_size": 896, "intermediate_size": 4864}
    Path("config.json").write_text(
        json.dumps({**config, "num_attention_heads": 14, "num_key_value_heads": 2})
    )
    result = checked(compiled(LINEAR), "linear", "--shapes-from", "config.json")
    assert result["largest"] == {"m": 33, "n": 4864, "k": 4864}


@pytest.mark.usefixtures("this_python")
class TestInPyTorch:
    @pytest.fixture(autouse=True)
    def _needs_torch(self):
        pytest.importorskip("torch")

    def test_the_example_is_short_and_passes(self):
        example = SOURCE / "docs/examples/torch_linear.py"
        assert len(example.read_text().splitlines()) < 20
        assert (
            example.read_text().split("\n", 2)[2]
            in (SOURCE / "docs/check-your-kernel.md").read_text()
        )
        assert quantcheck_json("run", "--impl", example, "--suite", "linear")["passed"] > 200

    def test_every_scheme_passes_in_both_suites(self):
        names = [
            "linear.whole_path",
            "linear.exact",
            "linear.magnitudes",
            "moe.whole_path",
            "moe.exact",
        ]
        options = [word for name in names for word in ("--suite", name)]
        report = quantcheck_json("run", "--impl", SCHEMES, *options)
        for result in report["properties"]:
            if result["id"].endswith("whole_path"):
                for edge in (
                    "with int8-static-asymmetric",
                    "nvfp4 with nvfp4",
                    "mxfp4 with mxfp8",
                    "nf4",
                ):
                    assert any(
                        name.endswith(edge) and count for name, count in result["edges"].items()
                    )
        assert report["kernels"]["unused"] == 0 < report["kernels"]["quantized"]

    def test_an_exact_case_that_keeps_its_bound_is_not_weak(self):
        case = (
            "layout=unpacked bits=8 group_size=0 block_rows=1 symmetric=true act_order=false "
            "activations=int8-token-asymmetric dtype=bfloat16 m=8 n=32 k=320 bias=false "
            "data=exact seed=1"
        )
        checked(SCHEMES, "linear.exact", "--case", case, "--numerics", "float-zero-points")

    @pytest.mark.parametrize(
        ("fault", "kind"),
        [
            ("stays-float", "wrong-values"),
            ("no-zero-point", "wrong-values"),
            ("says-nothing", "wrong-values"),
            ("no-such-scale", "wrong-choice"),
        ],
    )
    def test_a_call_is_judged_by_the_format_that_it_reports(self, fault, kind):
        case = (
            "layout=unpacked bits=8 group_size=0 block_rows=1 symmetric=true act_order=false "
            f"activations=int8-{'token' if fault == 'no-such-scale' else 'static-asymmetric'} "
            f"dtype=float16 m={3 if fault == 'says-nothing' else 9} n=32 k=64 "
            "bias=false data=dense seed=1"
        )
        options = ["run", "--impl", SCHEMES, "--suite", "linear.whole_path", "--case", case]
        printed = quantcheck(*options).stdout
        assert "Kernels not reached:" in printed
        (failure,) = failures(quantcheck_json(*options, "--set", f"fault={fault}", status=1))
        assert failure["kind"] == kind
        assert failure["kernel"] in ("weight-only", "quantized")

    def test_a_call_is_judged_with_the_numerics_that_it_reports(self):
        Path("late.py").write_text(
            "import quantcheck\n"
            "implementation = quantcheck.Implementation({'linear.features': 'channel'})\n"
            "numerics = quantcheck.option('fact', '')\n"
            "@implementation.operation('linear.apply')\n"
            "def apply(call):\n"
            "    call.fact('numerics', numerics)\n"
            "    sums = call['input'].float() @ (call['codes'].float() - 8).T\n"
            "    return sums.half() * call['scales'].T\n"
        )
        case = (
            "layout=unpacked bits=4 group_size=0 block_rows=1 symmetric=true act_order=false "
            "dtype=float16 m=128 n=256 k=128 bias=false data=probe seed=1"
        )
        options = ["run", "--impl", "late.py", "--suite", "linear.probes", "--case", case]
        (failure,) = failures(quantcheck_json(*options, status=1))
        assert failure["kind"] == "wrong-values"
        assert quantcheck_json(*options, "--set", "fact=rounded-before-scale")["passed"] == 1
        refused = quantcheck(*options, "--set", "fact=truncating", status=2)
        assert "addition in the fact numerics" in refused.stderr


def test_the_built_in_does_not_join_zero_points_inside_a_word():
    case = (
        "layout=compressed-tensors-int4 bits=4 group_size=16 block_rows=1 symmetric=false "
        "act_order=false dtype=float16 m=1 n=16 k=16 bias=false module=qkv_proj data=dense seed=1"
    )
    result = checked("builtin", "linear.undeclared", "--case", case, status=77)
    assert any(note.startswith("refused") for note in result["notes"])

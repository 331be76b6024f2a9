"""The manual's plug-in, built outside the tree against the header alone: right, and wrong."""

import c_examples
import pytest
from c_examples import TRUNCATING
from support import failures, quantcheck, quantcheck_json, replay_line, shared

EXAMPLE = c_examples.MOE
FIRST_SCALE = ("scales[k / group]", "scales[0 * group]")


def compiled(name, right="", wrong=""):
    return c_examples.compiled(EXAMPLE, (right, wrong), name=name)


def build(right="", wrong=""):
    return ["run", "--impl", compiled("moe", right, wrong), "--seed", 1]


def test_it_is_short_and_passes():
    assert len(EXAMPLE.splitlines()) < 100
    report = quantcheck_json(*build(), "--suite", "moe")
    passed = {checked["id"] for checked in report["properties"] if checked["passed"]}
    assert passed >= {"moe.whole_path", "moe.probes", "moe.undeclared", "moe.token_order"}


def test_a_checkpoint_that_it_refuses_is_not_a_pass():
    checkpoint = shared("checkpoints/ct-w4a16-g32-sym")
    assert quantcheck_json(*build(), "--checkpoint", checkpoint, status=77)["failed"] == 0


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("(code - 8)", "(code - 7)", "zero points are one too low"),
        ("(code - 8)", "(code - 9)", "zero points are one too high"),
        ("(4 * (k % 8))", "(4 * (k % 8 ^ 1))", "nibbles of each byte are swapped"),
        ("(4 * (k % 8))", "(28 - 4 * (k % 8))", "read from its high end"),
        (*FIRST_SCALE, "first scale is used for all its groups"),
        ("weights[slot] * ", "(weights != 0) * ", "router weights are not applied"),
        ("[token * hidden + i]);", "[i]);", "the first token's input is used for all tokens"),
        ("= to_bf16(y[i])", "= to_bf16(0)", "nothing was computed"),
        (
            "g / (1 + expf(-g)) * dot(up, experts[slot], unit, x)",
            "g * dot(up, experts[slot], unit, x) / (1 + expf(-dot(up, experts[slot], unit, x)))",
            "gate and up are swapped",
        ),
    ],
)
def test_the_cause_is_named(right, wrong, cause):
    report = quantcheck_json(*build(right, wrong), "--suite", "moe.whole_path", status=1)
    (failure,) = failures(report)
    assert cause in failure["cause"]["words"]
    assert " experts=1 top_k=1 " in failure["case"]


@pytest.mark.parametrize(
    ("right", "wrong", "kind"),
    [
        ("expf(-g)", "expf(g)", "activation-and-epilogue"),
        ("g / (1 + expf(-g))", "(g > 0 ? g : 0)", "activation-and-epilogue"),
        ("& 15;", "& 7;", "packed-layout"),
        ("words[k / 8]", "words[k / 16]", "packed-layout"),
        ("      y[i] = 0;\n", "", "uninitialised-and-bounds"),
        ("k = 0; k < inputs", "k = 1; k < inputs", "uninitialised-and-bounds"),
        ("dot(down, experts[slot]", "dot(down, experts[0]", "routing"),
        ("scales[k / group]", "scales[k % (inputs / group)]", "scale-layout-and-strides"),
        (*TRUNCATING, "overflow-and-nan"),
    ],
)
def test_a_fault_that_is_not_among_the_mistakes_gets_no_wrong_cause(right, wrong, kind):
    report = quantcheck_json(*build(right, wrong), "--suite", "moe.whole_path", status=1)
    (failure,) = failures(report)
    assert failure["cause_searched"]
    assert failure.get("cause") is None or failure["cause"]["kind"] == kind


def test_rounding_that_was_not_declared_fails_until_it_is():
    run = [*build(*TRUNCATING), "--suite", "moe.whole_path"]
    assert failures(quantcheck_json(*run, status=1))[0]["kind"] == "wrong-values"
    quantcheck_json(*run, "--numerics", "truncating")


def test_probes_see_one_code_that_is_one_step_off():
    off = "(code - 8 + (row == 0 && k == 5))"
    run = build("(code - 8)", off)
    report = quantcheck_json(*run, "--suite", "moe.probes", "--numerics", "default", status=1)
    assert failures(report)[0]["kind"] == "wrong-values"


@pytest.mark.parametrize("relation", ["moe.token_order", "moe.second_launch"])
def test_state_left_by_a_launch_breaks_the_relations(relation):
    counted = "static int launches;\n  if (launches++ % 2) output[0] = 0x4400;\n  free(x);"
    report = quantcheck_json(*build("free(x);", counted), "--suite", relation, status=1)
    assert "elements of the " in failures(report)[0]["message"]


def test_wrong_numbers_outside_the_declaration_fail():
    run = build('!call->integer(call, "symmetric", 0)', "0")
    report = quantcheck_json(*run, "--suite", "moe.undeclared", "--cases", 400, status=1)
    assert "not declared: asymmetric" in failures(report)[0]["message"]


def compare(red, green):
    return [
        "repro",
        "--red",
        red,
        "--green",
        green,
        "--suite",
        "moe.whole_path",
        "--cases",
        8,
        "--seed",
        1,
    ]


def test_red_then_green_gives_a_table_and_a_witness():
    options = compare(compiled("before", *FIRST_SCALE), compiled("after"))
    report = quantcheck_json(*options)
    assert (report["cases"], report["regressed"], report["failing_on_both"]) == (8, 0, 0)
    witness = report["properties"][0]["witnesses"]["fixed"]
    quantcheck(*replay_line(witness), status=1)

    text = quantcheck(*options).stdout
    assert f"| moe.whole_path | 8 | {report['fixed']} | 0 | 0 |" in text
    assert all(words in text for words in ("Red: ./before.so", "seed 1", witness["case"]))


def test_only_red_then_green_is_a_reproduction():
    right, wrong = compiled("right"), compiled("wrong", *FIRST_SCALE)
    assert quantcheck_json(*compare(right, wrong), status=1)["verdict"] == "regressed"
    assert quantcheck_json(*compare(wrong, wrong), status=1)["verdict"] == "still-failing"
    assert quantcheck_json(*compare(right, right), status=1)["verdict"] == "not-reproduced"
    quantcheck(*compare("./missing.so", right), status=2)


def test_calibrate_finds_the_tightest_preset_or_none():
    def preset(change, status=0):
        options = ["--impl", compiled("moe", *change), "--suite", "moe.probes", "--cases", 3]
        return quantcheck_json("calibrate", *options, "--seed", 1, status=status)["preset"]

    assert preset(()) == "float32"
    assert preset(TRUNCATING) not in ("float32", None)
    assert preset(("(code - 8)", "(code - 7)"), status=1) is None

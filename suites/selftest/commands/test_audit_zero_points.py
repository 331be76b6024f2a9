"""What `audit` finds in zero points and group indices."""

import math
import random

import pytest
from value_models import Checkpoint, assert_clean, assert_found

FORMATS = {1: "gptq", 2: "gptq_v2"}


def words(codes, bits):
    """The codes as a stream of bits, in whole int32 words."""
    stream = sum(code << (bits * place) for place, code in enumerate(codes))
    return stream.to_bytes(4 * math.ceil(len(codes) * bits / 32), "little")


def gptq(version, bits=4, symmetric=True, outputs=64, act_order=False):
    """Two layers of normal weights, rounded to nearest in two groups of 32."""
    model = Checkpoint("gptq-v1", "llama")
    model.config["quantization_config"] = {
        "quant_method": "gptq",
        "bits": bits,
        "group_size": 32,
        "sym": symmetric,
        "desc_act": act_order,
        "checkpoint_format": FORMATS[version],
    }
    # Every matrix has one size here, so the config must not give them others.
    for key in ["hidden_size", "head_dim", "intermediate_size"]:
        del model.config[key]
    draw, top = random.Random(1), 2**bits - 1
    codes, zeros = [[] for _ in range(outputs)], [[], []]
    for row in codes:
        for of_group in zeros:
            weights = [draw.gauss(0, 1) for _ in range(32)]
            low, high = min(weights), max(weights)
            step = (2 * max(-low, high) if symmetric else high - low) / top
            zero = 2 ** (bits - 1) if symmetric else round(-low / step)
            row += [min(max(round(weight / step) + zero, 0), top) for weight in weights]
            of_group.append((zero - (version == 1)) & top)
    rows = [words(row, bits) for row in codes]
    qweight = b"".join(row[at : at + 4] for at in range(0, len(rows[0]), 4) for row in rows)
    qzeros = b"".join(words(of_group, bits) for of_group in zeros)
    for name in model.names(".qweight"):
        module = name.removesuffix(".qweight")
        model.tensors[name] = "I32", [2 * bits, outputs], qweight
        model.tensors[f"{module}.qzeros"] = "I32", [2, len(qzeros) // 8], qzeros
        model.add(f"{module}.scales", "F16", [2, outputs], [0.01] * 2 * outputs)
        model.add(f"{module}.g_idx", "I32", [64], [0] * 32 + [1] * 32)
    return model


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("bits", "symmetric"),
    [(2, True), (3, True), (4, True), (8, True), (2, False), (3, False), (4, False)],
)
def test_the_other_convention_is_one_finding(version, bits, symmetric):
    model = gptq(version, bits, symmetric)
    assert_clean(model)
    model.settings["checkpoint_format"] = FORMATS[3 - version]
    names = model.names(".qzeros")
    said = f"qzeros follow GPTQ's version {version}, but the config says version {3 - version}"
    direction = "too low" if version == 2 else "too high"
    others = assert_found(model, "zero-points", names[0], said, direction)
    assert [f"{module}.qzeros" for module in others] == names[1:]


def test_the_padding_of_a_last_word_is_no_zero_point():
    assert_clean(gptq(1, outputs=20))


def test_tables_that_the_layout_does_not_read_are_not_judged():
    model = gptq(1)
    module = model.last(".qweight").removesuffix("qweight")
    model.add(f"{module}SCB", "F32", [], [0])
    model.add(f"{module}weight_g_idx", "I32", [1], [9])
    assert_clean(model)


def test_one_module_of_the_other_convention():
    model = gptq(2)
    model.fill(model.last(".qzeros"), 0x77777777)
    assert_found(model, "zero-points", model.last(".qzeros"), "as 7, where 8 is due", "too high.")


def test_one_zero_point_off_the_middle_of_a_symmetric_scheme():
    model = gptq(1)
    model.put(model.last(".qzeros"), -1, 0x67777777)
    assert_found(model, "zero-points", model.last(".qzeros"), "says symmetric")


def test_zero_points_that_each_have_an_element():
    model = Checkpoint("quark-int8")
    scale = model.last("weight_scale")
    name, shape = scale.replace("scale", "zero_point"), model.tensors[scale][1]
    for symmetric, zero, said in [(True, 3, "says symmetric"), (False, 300, "holds 300")]:
        model.settings["global_quant_config"]["weight"]["symmetric"] = symmetric
        for other in model.names("weight_scale"):
            sizes = model.tensors[other][1]
            model.add(other.replace("scale", "zero_point"), "I32", sizes, [0] * math.prod(sizes))
        assert_clean(model)
        model.put(name, math.prod(shape) - 1, zero)
        assert_found(model, "zero-points", name, said)


@pytest.mark.parametrize(
    ("act_order", "groups", "said"),
    [
        (True, [1, 0] * 32, None),
        (False, [1, 0] * 32, "declares no activation order"),
        (True, [1, 0] * 31 + [1, 2], "gives input 63 the group 2, outside 0 to 1"),
        (True, [-1] * 64, "gives input 0 the group -1"),
        (True, [0] * 64, "puts 64 inputs in group 0, but a group has 32"),
    ],
)
def test_group_indices(act_order, groups, said):
    model = gptq(1, act_order=act_order)
    model.put(model.last(".g_idx"), 0, *groups)
    if said is None:
        assert_clean(model)
    else:
        assert_found(model, "group-index", model.last(".g_idx"), said)


def test_an_index_that_compressed_tensors_never_filled():
    model = Checkpoint("compressed-tensors-int4")
    (group,) = model.settings["config_groups"].values()
    for name in model.names(".weight_packed"):
        inputs = 8 * model.tensors[name][1][1]
        in_order = [col // group["weights"]["group_size"] for col in range(inputs)]
        model.add(name.replace("packed", "g_idx"), "I32", [inputs], in_order)
    model.fill(model.last("g_idx"), -1)
    group["weights"]["actorder"] = None
    assert_clean(model)
    group["weights"]["actorder"] = "group"
    assert_found(model, "group-index", model.last("g_idx"), "-1 throughout", status=0)

"""`compare` passes every honest method, and names a damaged module, its cause, and no other."""

import functools

import pytest
from compare_models import (
    HIDDEN,
    LAYERS,
    clipped,
    compare,
    compensated,
    compressed_tensors_config,
    errors_of,
    float_model,
    in_words,
    np,
    quantized,
    rounded,
    smoothed,
)

ORIGINAL = float_model()
LAYER = "model.layers.1"
Q, K, V, O_PROJ = (f"{LAYER}.self_attn.{name}_proj" for name in "qkvo")
GATE, UP, DOWN = (f"{LAYER}.mlp.{name}_proj" for name in ("gate", "up", "down"))
NORM = f"{LAYER}.input_layernorm"
METHODS = {
    "rounded": (ORIGINAL, rounded),
    "gptq": (ORIGINAL, compensated),
    "awq": (smoothed(ORIGINAL), clipped),
    "smoothed-gptq": (smoothed(ORIGINAL), compensated),
}


@functools.cache
def made_by(method, bits=4):
    return quantized(*METHODS[method], bits)


def copy_of(method):
    return {name: tensor.copy() for name, tensor in made_by(method).items()}


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("method", METHODS)
def test_an_honest_method_passes(method, bits):
    report = compare(made_by(method, bits), ORIGINAL, compressed_tensors_config(bits), status=0)
    assert report["compared_modules"] == 2 + 9 * LAYERS
    assert report["weights"] == sum(weights.size for weights in ORIGINAL.values())
    assert {finding["check"] for finding in report["findings"]} <= {"dead-inputs"}


def nibbles_swapped(codes, _):
    codes[:] = codes >> 4 | codes << 4


def doubled(_, scales):
    scales *= 2


def shrunk(_, scales):
    scales *= 0.75


def rows_zeroed(_, scales):
    scales[16:24] = 0


def bytes_zeroed(codes, _):
    codes[9, 16:48] = 0


def noise_in_rows(codes, _):
    codes[5:8] = np.random.default_rng(0).integers(0, 256, codes[5:8].shape)


def codes_one_up(codes, _):
    codes[:] = np.minimum(codes % 16 + 1, 15) + 16 * np.minimum(codes // 16 + 1, 15)


def scales_transposed(_, scales):
    scales[:] = scales.T.reshape(scales.shape)


def some_scales_raised(_, scales):
    scales[32:48] *= 4


def not_a_number(_, scales):
    scales[3, 1] = np.nan


DAMAGES = {
    nibbles_swapped: "nibble-order",
    doubled: "constant-factor",
    shrunk: "constant-factor",
    rows_zeroed: "zeroed",
    bytes_zeroed: "zeroed",
    noise_in_rows: "differs",
    codes_one_up: "zero-point",
    scales_transposed: "wrong-scales",
    some_scales_raised: "wrong-scales",
    not_a_number: "not-finite",
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("method", ["rounded", "gptq", "awq"])
def test_damage_is_named(method, damage):
    tensors = copy_of(method)
    by_layer = [[Q, UP], [V, DOWN], [O_PROJ, GATE]]
    modules = [name.replace("1", str(at)) for at, names in enumerate(by_layer) for name in names]
    for module in modules:
        damage(tensors[f"{module}.weight_packed"].view(np.uint8), tensors[f"{module}.weight_scale"])
    found = errors_of(compare(tensors, ORIGINAL))
    assert set(found) == set(modules)
    # What a method does on purpose may hide the cause, but must never suggest another.
    assert set(found.values()) <= {DAMAGES[damage], *(["differs"] if method != "rounded" else [])}


@pytest.mark.parametrize("module", [Q, UP])
def test_scales_that_are_a_little_off_are_not_taken_for_a_method(module):
    tensors = copy_of("gptq")
    scales = tensors[f"{module}.weight_scale"]
    scales *= np.random.default_rng(0).choice([0.8, 1.2], (len(scales), 1))
    assert set(errors_of(compare(tensors, ORIGINAL))) == {module}


def swap(tensors, first, second):
    for name in [name for name in tensors if name.startswith(f"{first}.weight")]:
        other = name.replace(first, second)
        tensors[name], tensors[other] = tensors[other], tensors[name]


@pytest.mark.parametrize("method", ["rounded", "awq"])
@pytest.mark.parametrize("pair", [(GATE, UP), (K, V), (DOWN, DOWN.replace("1", "2"))])
def test_swapped_projections(method, pair):
    tensors = copy_of(method)
    swap(tensors, *pair)
    report = compare(tensors, ORIGINAL)
    assert errors_of(report) == dict.fromkeys(pair, "swapped")
    assert pair[1] in next(f["message"] for f in report["findings"] if f["module"] == pair[0])


def test_messages_give_the_place_and_the_factor():
    tensors = copy_of("rounded")
    tensors[f"{Q}.weight_scale"] *= 0.5
    tensors[f"{K}.weight_scale"][16:24] = 0
    tensors[f"{DOWN}.weight_scale"][:, 2] *= 3
    messages = {f["module"]: f["message"] for f in compare(tensors, ORIGINAL)["findings"]}
    assert float(messages[Q].split()[2]) == pytest.approx(0.5, rel=0.01)
    assert "rows 16 to 23" in messages[K] and "columns 64 to 95" in messages[DOWN]


def test_other_causes():
    changed = ORIGINAL | {
        f"{Q}.weight": ORIGINAL[f"{Q}.weight"].T,
        f"{K}.weight": ORIGINAL[f"{K}.weight"].reshape(2, 2, 16, -1).swapaxes(1, 2).reshape(64, -1),
        f"{GATE}.weight": ORIGINAL[f"{GATE}.weight"][:64],
    }
    tensors = quantized(changed)
    tensors[f"{V}.weight_packed"] ^= in_words(np.full(8, 8))
    tensors[f"{UP}.weight_zero_point"] = tensors[f"{UP}.weight_zero_point"][::-1]
    tensors[f"{DOWN}.weight_scale"] = tensors[f"{DOWN}.weight_scale"].T
    assert errors_of(compare(tensors, ORIGINAL)) == {
        Q: "transposed",
        K: "row-order",
        V: "sign-convention",
        GATE: "wrong-shape",
        UP: "zero-point",
        DOWN: "unreadable",
    }


def test_a_rounded_model_is_held_to_its_own_standard():
    noise = np.random.default_rng(0).normal(0, 0.0045, (HIDDEN, HIDDEN))
    tensors = quantized(ORIGINAL | {f"{Q}.weight": ORIGINAL[f"{Q}.weight"] + noise})
    assert errors_of(compare(tensors, ORIGINAL)) == {Q: "differs"}


@pytest.mark.parametrize("method", ["rounded", "awq"])
@pytest.mark.parametrize("module", [NORM, "lm_head"])
@pytest.mark.parametrize(
    ("part", "factor", "check"),
    [(np.s_[:], 2, "constant-factor"), (np.s_[8:24], 0, "zeroed"), (5, np.inf, "not-finite")],
)
def test_damage_to_what_stays_float(method, module, part, factor, check):
    tensors = copy_of(method)
    tensors[f"{module}.weight"][part] *= factor
    found = errors_of(compare(tensors, ORIGINAL))
    assert found == {module: check} or (method, found) == ("awq", {NORM: "differs"})


def test_smoothing_must_be_undone():
    plain, smooth = made_by("rounded"), made_by("awq")

    def mixed(start):
        tensors = smooth | {name: plain[name] for name in plain if name.startswith(start)}
        return errors_of(compare(tensors, ORIGINAL))

    assert mixed(K) == {K: "unsmoothed"}
    assert mixed(f"{V}.bias") == {V: "unsmoothed"}
    assert set(mixed(NORM)) == {Q, K, V}
    assert set(mixed(DOWN)) in ({UP}, {DOWN})


def test_a_norm_of_zero_tells_no_factor():
    original = ORIGINAL | {f"{NORM}.weight": ORIGINAL[f"{NORM}.weight"] * (np.arange(HIDDEN) != 5)}
    model = smoothed(original)
    for module in (Q, K, V):
        model[f"{module}.weight"][:, 5] *= 0.1
    compare(quantized(model, bits=8), original, compressed_tensors_config(8), status=0)


def test_scales_that_the_engine_applies_to_inputs():
    factors = np.random.default_rng(0).lognormal(0, 0.5, HIDDEN)
    tensors = quantized(ORIGINAL | {f"{Q}.weight": ORIGINAL[f"{Q}.weight"] / factors})
    assert set(errors_of(compare(tensors, ORIGINAL))) == {Q}
    compare(tensors | {f"{Q}.pre_quant_scale": factors}, ORIGINAL, status=0)


def test_tuned_norms_are_a_warning():
    random = np.random.default_rng(0)
    norms = {n: w * random.normal(1, 0.02, HIDDEN) for n, w in ORIGINAL.items() if "norm" in n}
    report = compare(made_by("rounded") | norms, ORIGINAL, status=0)
    assert [finding["check"] for finding in report["findings"]] == ["tuned"]


@pytest.mark.parametrize("method", ["rounded", "awq"])
def test_another_model_is_one_finding(method):
    other = {name: w for name, w in float_model(seed=9).items() if "layers.2" not in name}
    assert [f["check"] for f in compare(made_by(method), other)["findings"]] == ["other-model"]


def test_another_fine_tuning_is_one_finding():
    random = np.random.default_rng(0)
    tuned = {name: w + random.normal(0, 0.03 * w.std(), w.shape) for name, w in ORIGINAL.items()}
    assert errors_of(compare(made_by("rounded"), tuned)) == {"": "other-model"}


def hadamard(size, block):
    matrix = functools.reduce(np.kron, [np.array([[1, 1], [1, -1]])] * (block.bit_length() - 1))
    return np.kron(np.eye(size // block), matrix) / np.sqrt(block)


def rotated(residual):
    """As SpinQuant does it: the norms are folded in, and then the hidden state is rotated."""
    model = dict(ORIGINAL)
    for name, weights in ORIGINAL.items():
        if "norm" in name:
            model[name] = np.ones(HIDDEN)
        elif "o_proj" in name or "down_proj" in name:
            model[name] = residual.T @ weights
        elif "embed" in name:
            model[name] = (weights - weights.mean(1, keepdims=True)) @ residual
        elif name.endswith("weight"):
            norm = "input" if "attn" in name else "post_attention"
            folded = ORIGINAL.get(f"{name[: len(LAYER)]}.{norm}_layernorm.weight", 1)
            model[name] = weights * folded @ residual
    return quantized(model)


DECLARED = compressed_tensors_config(
    transform_config={"config_groups": {"R1": {"type": "hadamard", "head_dim": 64}}}
)


def test_a_hadamard_rotation_is_repeated():
    tensors = rotated(hadamard(HIDDEN, 64))
    compare(tensors, ORIGINAL, DECLARED, status=0)
    assert errors_of(compare(tensors, ORIGINAL)) == {"": "other-model"}
    nibbles_swapped(tensors[f"{DOWN}.weight_packed"].view(np.uint8), None)
    assert errors_of(compare(tensors, ORIGINAL, DECLARED)) == {DOWN: "nibble-order"}


@pytest.mark.parametrize(
    "config", [DECLARED, compressed_tensors_config(meta={"rotation": "random"})]
)
def test_a_random_rotation_is_no_error_and_no_pass(config):
    tensors = rotated(np.linalg.qr(np.random.default_rng(0).normal(size=(HIDDEN, HIDDEN)))[0])
    assert "rotation" in compare(tensors, ORIGINAL, config, status=77)["not_checked"][0]
    tensors[f"{Q}.weight_scale"] *= 2
    tensors[f"{DOWN}.weight_scale"][8:12] = 0
    assert errors_of(compare(tensors, ORIGINAL, config)) == {Q: "wrong-size", DOWN: "zeroed"}

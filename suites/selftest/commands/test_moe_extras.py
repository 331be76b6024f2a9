"""The other activations of the reference and of the built-in kernels, against PyTorch."""

import json

import pytest
from support import quantcheck, quantcheck_json

BLOCK = "model.layers.0.mlp"


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def write_expert(torch, folder, config):
    """One float expert, and tokens for it. Gives its three matrices, and the tokens."""
    save_file = pytest.importorskip("safetensors.torch").save_file
    torch.manual_seed(0)
    shapes = {"gate": (64, 32), "up": (64, 32), "down": (32, 64)}
    weights = {name: torch.randn(shape) / 4 for name, shape in shapes.items()}
    tensors = {f"{BLOCK}.experts.0.{name}_proj.weight": w for name, w in weights.items()}
    if config["hidden_act"] == "relu2":
        del tensors[f"{BLOCK}.experts.0.gate_proj.weight"]
    save_file(tensors | {f"{BLOCK}.gate.weight": torch.ones(1, 32)}, folder / "model.safetensors")
    sizes = {
        "model_type": "qwen3_moe",
        "hidden_size": 32,
        "num_experts": 1,
        "num_experts_per_tok": 1,
    }
    (folder / "config.json").write_text(json.dumps(sizes | config))
    x = torch.randn(5, 32, dtype=torch.float64)
    routing = {"topk_ids": torch.zeros(5, 1).long(), "topk_weights": torch.ones(5, 1)}
    save_file({"hidden_states": x} | routing, "in")
    return [w.double() for w in weights.values()], x


@pytest.mark.parametrize(
    ("config", "activation"),
    [
        ({"hidden_act": "gelu"}, lambda f, g, u: f.gelu(g) * u),
        ({"hidden_act": "gelu_pytorch_tanh"}, lambda f, g, u: f.gelu(g, approximate="tanh") * u),
        ({"hidden_act": "relu2"}, lambda f, _, u: f.relu(u) ** 2),
        (
            {"model_type": "hy_v4", "n_shared_experts": 0, "hidden_act": "silu", "swiglu_limit": 1},
            lambda f, g, u: f.silu(g.clamp(max=1)) * u.clamp(-1, 1),
        ),
    ],
)
def test_activations_are_those_of_pytorch(torch, tmp_path, config, activation):
    (gate, up, down), x = write_expert(torch, tmp_path, config)
    quantcheck("reference", tmp_path, "--layer", 0, "--input", "in", "--out", "out")
    expected = activation(torch.nn.functional, x @ gate.T, x @ up.T) @ down.T
    found = pytest.importorskip("safetensors.torch").load_file("out")["moe_output"]
    assert (found - expected).norm() < 1e-6 * expected.norm()

    assert quantcheck_json("run", "--suite", "moe", "--checkpoint", tmp_path)["passed"] >= 12

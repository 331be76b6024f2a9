"""For every property, an exported test is red with a known bug and green without it."""

import json
from fnmatch import fnmatch
from pathlib import Path

import pytest
from c_examples import LINEAR, compiled
from exported import FIXED, complaint_of, export, failing_case, write_case
from support import SOURCE, quantcheck, quantcheck_json, witness_case

RECORDS = [json.loads(file.read_text()) for file in sorted((SOURCE / "golden/bugs").glob("*.json"))]
WITNESSED = {
    test["property"]: record["id"]
    for record in RECORDS
    for test in record["red"]
    if "host" in test.get("backends", ["host"])
    and any(fnmatch("gfx1100", each) for each in test.get("architectures", ["*"]))
}
MODEL = {
    "hidden_size": 512,
    "intermediate_size": 256,
    "num_attention_heads": 4,
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 128,
    "torch_dtype": "bfloat16",
    "quantization_config": {"quant_method": "awq", "bits": 4, "group_size": 64},
}
SWAPPED = "gate-up-halves-swapped"
FIRST_BLOCK = "kquant-returns-after-first-block"
NEIGHBOUR = "fp8-scale-from-neighbour"
SHAPES = "--shapes-from config.json"
# No record names these properties, so a run finds the case. Each has its bug, and more options.
FOUND = {
    "fp8.checkpoint": f"{SWAPPED} --checkpoint fp8-block",
    "fp8.fences": NEIGHBOUR,
    "fp8.real_gemm": f"tolerance-exceeds-output-range {SHAPES}",
    "fp8.real_gemm_shuffled": f"tolerance-exceeds-output-range {SHAPES}",
    "fp8.real_moe": f"{SWAPPED} {SHAPES}",
    "fp8.sizes": NEIGHBOUR,
    "kquant.checkpoint": "q4k-wmma-launch-removed --checkpoint gguf-q4_k",
    "kquant.checkpoint_experts": "q6k-scales-read-unsigned --checkpoint gguf-q6_k",
    "kquant.fences": "overread-nan-times-zero",
    "kquant.real_matmul": f"{FIRST_BLOCK} {SHAPES}",
    "kquant.real_matmul_id": f"{FIRST_BLOCK} {SHAPES}",
    "kquant.sizes": f"{FIRST_BLOCK} --cases 24",
    "linear.checkpoint": "gptq-v2-read-as-v1 --checkpoint gptq-v2",
    "linear.exact": "skinny-gemm-drops-bias",
    "linear.fences": "skinny-gemm-drops-bias",
    "linear.magnitudes": "integer-sum-scaled-in-fp16",
    "linear.real_sizes": f"marlin-zero-point-interleave-omitted {SHAPES}",
    "linear.sizes": "skinny-gemm-drops-bias",
    "linear.state": "split-k-workspace-kept-between-launches",
    "moe.checkpoint": f"{SWAPPED} --checkpoint awq",
    "moe.real_block": f"{SWAPPED} {SHAPES}",
    "moe.real_sizes": f"{SWAPPED} {SHAPES}",
    "moe.stage_sizes": "stale-output-hides-partial-write",
    "quantize.fences": "int8-cast-truncates",
} | {
    f"moe.{name}": SWAPPED
    for name in ["block", "exact", "fences", "gain", "magnitudes", "routed", "sizes", "state"]
}


def test_every_property_is_tried():
    properties = {each["id"] for each in quantcheck_json("list", "properties")}
    assert properties == WITNESSED.keys() | FOUND.keys() | {"large.contiguous"}


@pytest.mark.parametrize("name", sorted(WITNESSED.keys() | FOUND.keys()))
def test_red_then_green(name):
    if name in WITNESSED:
        case = write_case(witness_case(WITNESSED[name], name), mutants=[WITNESSED[name]])
    else:
        bug, *options = FOUND[name].split()
        Path("config.json").write_text(json.dumps(MODEL))
        if "--checkpoint" in options:
            quantcheck("generate", "--layout", options[1], "--out", options[1])
        case = failing_case("run", "--suite", name, "--mutant", bug, *options)
    exported = export(case)
    assert exported["status"] == "failed"
    assert complaint_of(exported)
    assert complaint_of(exported, **FIXED) is None


@pytest.mark.parametrize("huge", ["weights", "input"])
def test_a_huge_tensor_is_stored_once(huge):
    """With 2^21 elements in place of 2^31, and an index that wraps at 2^16."""
    index = "row * k + col" if huge == "weights" else "token * k + col"
    library = compiled(LINEAR, (f"[{index}]", f"[(uint16_t)({index})]"))
    scheme = "bits=4 group_size=32 block_rows=1 symmetric=true act_order=false dtype=bfloat16"
    case = f"property=linear.whole_path layout=unpacked {scheme} m=1 n=32 k=96 bias=true "
    case += f"data=dense seed=1 huge={huge} elements={2**21}"
    options = ["--suite", "large.contiguous", "--tier", "comprehensive", "--case", case]
    exported = export(failing_case("run", "--impl", library, *options), "--impl", library)
    assert sum(file.stat().st_size for file in Path("out").glob("*.safetensors")) < 2**20
    assert "are wrong" in complaint_of(exported)
    compiled(LINEAR)
    assert complaint_of(exported) is None

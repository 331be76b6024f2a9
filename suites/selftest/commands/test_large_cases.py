"""The room that a large case takes: one copy of its layer, kept for the next case, or a refusal."""

import json
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import command_line, failures, quantcheck, quantcheck_json

pytest.importorskip("numpy")
pytestmark = pytest.mark.usefixtures("this_python")

# Just large enough to count as large: 50 MB of float32 weights, and what it takes to make them.
MODEL = {
    "hidden_size": 512,
    "num_experts": 32,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 256,
}

# Float experts in NumPy. For each batch it logs the checkpoints that are under the run's TMPDIR.
WATCHING = """
import json, os, pathlib, signal, time, numpy, quantcheck

implementation = quantcheck.Implementation(
    {"moe.layouts": "float", "dtypes": ["float32"]}, tensors="numpy"
)
FAULT = quantcheck.option("fault", "")

def forward(call, weight):
    files = sorted(map(str, pathlib.Path("tmp").rglob("*.safetensors")))
    with open("log", "a") as log:
        token = float(call["hidden_states"][0].sum())
        print(json.dumps({"files": files, "token": token}), file=log)
    if FAULT == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if FAULT == "waits":
        time.sleep(20)
    x, output = call["hidden_states"], numpy.zeros_like(call["output"])
    for expert in numpy.unique(call["topk_ids"]):
        token, choice = numpy.where(call["topk_ids"] == expert)
        g, u = (x[token] @ weight(expert, name).T for name in ("gate", "up"))
        y = (g / (1 + numpy.exp(-g)) * u) @ weight(expert, "down").T
        output[token] += y * call["topk_weights"][token, choice, None]
    return output

if quantcheck.option("form", "load") == "experts":
    @implementation.operation("moe.experts")
    def experts(call):
        output = forward(call, lambda expert, name: call[f"{name}_proj.weight"][expert])
        if FAULT == "writes":
            call["up_proj.weight"][-1, 3, 5] = 7
        return output
else:
    @implementation.operation("moe.load")
    def load(call):
        file = pathlib.Path(call["checkpoint"]) / "model.safetensors"
        data = file.read_bytes()
        start = 8 + int.from_bytes(data[:8], "little")
        header, block = json.loads(data[8:start]), call["block"]
        if FAULT == "writes":
            file.write_bytes(data[:start] + bytes(len(data) - start))

        def weight(expert, name):
            entry = header[f"{block}.experts.{expert}.{name}_proj.weight"]
            return numpy.ndarray(entry["shape"], "f4", data, start + entry["data_offsets"][0])

        call.keep(weight)

    @implementation.operation("moe.forward")
    def loaded(call):
        return forward(call, call.state)
"""
RUN = ["run", "--impl", "watching.py", "--shapes-from", ".", "--suite", "moe.real_sizes"]


@pytest.fixture(autouse=True)
def _watched_folder(tmp_path, monkeypatch):
    (tmp_path / "watching.py").write_text(WATCHING)
    (tmp_path / "config.json").write_text(json.dumps(MODEL))
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    yield
    assert list((tmp_path / "tmp").iterdir()) == []


def logged(key):
    return [json.loads(line)[key] for line in Path("log").read_text().splitlines()]


def test_a_layer_serves_each_case_of_its_weights_and_gives_way_to_the_next():
    assert quantcheck_json(*RUN)["passed"] == 5
    one_token, many_tokens, probe, *_ = logged("files")
    assert one_token == many_tokens != probe
    assert len(one_token) == len(probe) == 1
    assert len(set(logged("token")[:2])) == 2


def test_a_layer_whose_file_was_written_to_is_made_again():
    assert quantcheck_json(*RUN, "--set", "fault=writes")["passed"] == 5


def test_jobs_take_turns_and_keep_nothing():
    assert quantcheck_json(*RUN, "--jobs", 2)["passed"] == 5
    assert [len(files) for files in logged("files")] == [1] * 5


def test_a_layer_in_one_call_is_not_on_disk_too():
    assert quantcheck_json(*RUN, "--set", "form=experts")["passed"] == 5
    assert logged("files") == [[]] * 5


def test_a_change_to_the_last_experts_weights_is_found():
    options = ["--cases", 1, "--set", "form=experts", "--set", "fault=writes"]
    (failure,) = failures(quantcheck_json(*RUN, *options, status=1))
    last = failure["params"]["experts"] - 1
    assert f"changed its input up_proj.weight: [{last}, 3, 5] was " in failure["message"]
    assert failure["message"].endswith("and is 7")


def test_a_worker_that_is_killed_is_neither_a_failure_nor_a_pass():
    report = quantcheck_json(*RUN, "--set", "fault=killed", status=2)
    assert (report["verdict"], report["failed"]) == ("incomplete", 0)
    assert "memory runs out" in report["error"]


def test_a_case_without_room_is_refused_with_what_it_needs():
    case = (
        "layout=float bits=16 group_size=0 block_rows=1 symmetric=true act_order=false "
        f"dtype=float32 experts={2**20} top_k=1 hidden=8192 intermediate=8192 tokens=1 tp=1 ep=1 "
        "data=dense routing=random layer=0 files=1 seed=1"
    )
    options = ["--impl", "watching.py", "--suite", "moe.whole_path", "--case", case]
    refusal = quantcheck("run", *options, status=2).stderr
    assert "no room" in refusal
    assert f"{2**20 * 3 * 8192**2 * 4 / 1e9:.2f} GB under TMPDIR" in refusal


def test_a_product_of_blocks_needs_room_too():
    case = f"type=q8_0 dtype=float16 tokens=1 outputs={2**22} inputs={2**22} data=dense seed=1"
    refusal = quantcheck("run", "--suite", "kquant.matmul", "--case", case, status=2).stderr
    assert "no room" in refusal


def test_an_interrupt_leaves_no_layer_behind():
    with subprocess.Popen(command_line([*RUN, "--set", "fault=waits"])) as process:
        while process.poll() is None and not Path("log").exists():
            time.sleep(0.02)
        assert len(list(Path("tmp").rglob("*.safetensors"))) == 1
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT

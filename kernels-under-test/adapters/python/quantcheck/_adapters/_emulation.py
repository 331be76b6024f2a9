"""What lets an engine's code for an AMD GPU run where there is none."""

from __future__ import annotations

import re
from types import SimpleNamespace
from typing import Any

import torch

from quantcheck import Implementation, Refusal, Unavailable, _interpreter, option
from quantcheck._implementation import Misuse

ARCHITECTURE = re.compile(r"gfx\d{2,3}[0-9a-f]")
AMD_LAUNCH_OPTIONS = ("waves_per_eu", "matrix_instr_nonkdim", "kpack")
# The interpreter of 3.6 raises errors of its own under NumPy 2.4, which would count as failures.
OLDEST_INTERPRETER = (3, 9)


class _Idle:
    """A stream or an event that is made and never used."""

    def __init__(self, *arguments: object, **options: object) -> None:
        pass


def architecture_to_emulate(without_gpu: str) -> str:
    """From --emulate or `--set arch`. Empty means the machine's own GPU."""
    default = "" if torch.cuda.is_available() else without_gpu
    chosen = option("arch", _interpreter.ARCHITECTURE or default)
    if _interpreter.ARCHITECTURE not in ("", chosen):
        raise Misuse(f"arch is {chosen}, but --emulate is {_interpreter.ARCHITECTURE}")
    return chosen


def triton_compiles() -> bool:
    """Whether its kernels become machine code, for a GPU or for --emulate."""
    return bool(torch.cuda.is_available() or _interpreter.ARCHITECTURE)


def refuse_uncompiled_bfloat16(tensor: Any) -> None:
    if tensor.dtype == torch.bfloat16 and not triton_compiles():
        raise Refusal("Triton's interpreter cannot multiply bfloat16")


def declare_emulation(implementation: Implementation, architecture: str) -> None:
    if not ARCHITECTURE.fullmatch(architecture):
        raise Misuse(f"arch is '{architecture}', and should be such as gfx942 or gfx1100")
    host = torch.cuda.get_device_name() if torch.cuda.is_available() else "Triton's interpreter"
    implementation.declare("device", f"{host}, emulating {architecture}")
    implementation.declare("architecture", architecture)


def emulate_gpu(architecture: str) -> None:
    """Has PyTorch describe an AMD GPU that is not there, for engines that ask as they build."""
    if torch.cuda.is_available():
        # Triton compiles for the real GPU, so all else about it must stay true.
        real = torch.cuda.get_device_properties()
        facts = {name: getattr(real, name) for name in dir(real) if not name.startswith("_")}
    else:
        torch.cuda.Stream = torch.cuda.Event = _Idle
        if _interpreter.ARCHITECTURE:
            return  # The worker has described it.
        facts = {
            "name": architecture,
            "major": int(architecture[3:-2]),
            "minor": int(architecture[-2]),
            "multi_processor_count": 64,
            "total_memory": 64 << 30,
        }
    gpu = SimpleNamespace(**facts | {"gcnArchName": architecture})
    torch.cuda.get_device_properties = lambda device=None: gpu


def drop_amd_launch_options() -> None:
    """They only tune AMD's code generator, and NVIDIA's rejects them."""
    # Not at the top: Triton reads TRITON_INTERPRET as it loads.
    import triton

    launch = triton.JITFunction.run

    def run(kernel: Any, *arguments: Any, **options: Any) -> Any:
        kept = {
            name: value
            for name, value in options.items()
            if name not in AMD_LAUNCH_OPTIONS or name in kernel.arg_names
        }
        return launch(kernel, *arguments, **kept)

    triton.JITFunction.run = run


def make_interpreter_like_a_gpu() -> None:
    import triton

    if tuple(map(int, triton.__version__.split(".")[:2])) < OLDEST_INTERPRETER:
        raise Unavailable(f"the interpreter of Triton {triton.__version__} is too old")
    from triton.runtime import interpreter

    types = {
        triton.language.float32: torch.float32,
        triton.language.float16: torch.float16,
        triton.language.float8e4nv: torch.float8_e4m3fn,
    }

    def convert(array: Any, source: Any, target: Any, rounding: Any) -> Any:
        values = torch.frombuffer(bytearray(array.tobytes()), dtype=types[source])
        if types[target] == torch.float8_e4m3fn:
            # A GPU saturates, where PyTorch gives NaN.
            values = values.clamp(-448, 448)
        bits = values.to(types[target]).view(torch.uint8).numpy()
        return bits.view(f"uint{target.primitive_bitwidth}").reshape(array.shape)

    if not hasattr(interpreter, "_convert_float"):
        raise Misuse(f"triton {triton.__version__} has no runtime.interpreter:_convert_float")
    # Its own conversion to FP8 rounds ties away from zero, and loses a carry into the exponent.
    interpreter._convert_float = convert
    # A GPU does not check `tl.assume`, and a false one in the GEMMs would hide all their results.
    interpreter.InterpreterBuilder.create_assume = lambda builder, condition: None


def silu_and_mul(output: Any, both: Any) -> None:
    """Stands in for the compiled kernel of that name."""
    gate, up = both.float().chunk(2, dim=-1)
    output.copy_(torch.nn.functional.silu(gate) * up)


def align_slots(
    ids: Any, experts: range, block: int, sorted_slots: Any, block_experts: Any, total: Any
) -> None:
    """Stands in for the compiled `moe_align_block_size`: each expert's slots, in whole blocks."""
    sorted_slots.fill_(ids.numel())
    block_experts.fill_(-1)
    start = 0
    for expert in experts:
        slots = (ids.flatten() == expert).nonzero().flatten()
        end = start + -(-len(slots) // block) * block
        sorted_slots[start : start + len(slots)] = slots
        block_experts[start // block : end // block] = expert
        start = end
    total.fill_(start)

"""Builds kernels for AMD GPUs, and runs them on the interpreter in this process."""

import contextlib
import ctypes
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import BUILD

ARCHITECTURES = ["gfx1100", "gfx1201", "gfx942", "gfx950"]
STAND_IN = BUILD / "lib" / "quantcheck" / "hip"
STOPS = [None, "unsupported", "fault", "hang"]

hip = ctypes.CDLL(str(STAND_IN / "libquantcheck-hip.so"))
hip.qc_interpreter_start.restype = ctypes.c_char_p
hip.qc_interpreter_find_unsupported.restype = ctypes.c_char_p

# All that a kernel needs of HIP's headers.
HIP_PRELUDE = """
#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE __attribute__((device))
#define SHARED __attribute__((shared))
#define THREAD ((int)__builtin_amdgcn_workitem_id_x())
#define GROUP ((int)__builtin_amdgcn_workgroup_id_x())
#define BARRIER() (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), \\
  __builtin_amdgcn_s_barrier(), __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
#line 1 "kernel.hip"
"""


class Stopped(Exception):
    def __init__(self, kind, message):
        super().__init__(f"{kind}: {message}")
        self.kind, self.message = kind, message


def lanes_of(arch):
    return 64 if arch.startswith("gfx9") else 32


def llvm(tool, *arguments, source=None):
    for needed in ("clang++", "clang-offload-bundler", "ld.lld", "llvm-mc"):
        if not shutil.which(f"{needed}-22"):
            pytest.skip(f"{needed}-22 is absent")
    done = subprocess.run([f"{tool}-22", *map(str, arguments)], input=source, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def assemble(arch, source):
    """A code object, from assembly."""
    features = [] if lanes_of(arch) == 64 else ["-mattr=+real-true16"]
    options = ["-triple=amdgcn-amd-amdhsa", f"-mcpu={arch}", "-filetype=obj", *features]
    llvm("llvm-mc", *options, "-o", "kernel.o", source=source.encode())
    return llvm("ld.lld", "-shared", "kernel.o", "-o", "-")


def compile_hip(archs, source, *options):
    """An offload bundle, from HIP."""
    targets = [f"--offload-arch={arch}" for arch in archs]
    common = ["-xhip", "-std=c++20", "-nogpuinc", "-nogpulib", "--offload-device-only", *targets]
    Path("kernel.hip").write_text(HIP_PRELUDE + source)
    llvm("clang++", *common, *options, "kernel.hip", "-o", "kernel.co")
    return Path("kernel.co").read_bytes()


def check(status):
    """Raises what stopped the interpreter, or else returns HIP's status."""
    message = ctypes.c_char_p()
    if kind := STOPS[hip.qc_interpreter_take_stop(ctypes.byref(message))]:
        assert status != 0
        raise Stopped(kind, message.value.decode())
    return status


def take_counts():
    counts = Counter()
    text = ctypes.c_char_p

    @ctypes.CFUNCTYPE(None, text, text, ctypes.c_uint64, ctypes.c_void_p)
    def visit(kernel, mnemonic, count, _):
        counts[kernel.decode(), mnemonic.decode()] += count

    hip.qc_interpreter_take_counts(visit, None)
    return counts


def start(arch):
    error = hip.qc_interpreter_start(arch.encode())
    if error is not None and b"needs LLVM 22" in error:
        pytest.skip("LLVM 22 is absent")
    assert error is None, error


class DeviceMemory:
    def __init__(self, size):
        self.ctypes = ctypes.c_void_p()
        assert hip.hipMalloc(ctypes.byref(self.ctypes), ctypes.c_size_t(size)) == 0


class Module(contextlib.AbstractContextManager):
    def __init__(self, arch, image):
        start(arch)
        self.arch, self.handle = arch, ctypes.c_void_p()
        assert check(hip.hipModuleLoadData(ctypes.byref(self.handle), image)) == 0

    def __exit__(self, *_):
        assert hip.hipModuleUnload(self.handle) == 0

    def function(self, name):
        function = ctypes.c_void_p()
        assert hip.hipModuleGetFunction(ctypes.byref(function), self.handle, name.encode()) == 0
        return function

    def launch(self, name, *arguments, grid=(1,), block=None, lds=0):
        """An array is passed as a pointer, and is an allocation meanwhile. An int has 32 bits."""
        arrays = [each for each in arguments if isinstance(each, np.ndarray)]
        values = [
            ctypes.c_int(each)
            if isinstance(each, int)
            else ctypes.cast(each.ctypes, ctypes.c_void_p)
            for each in arguments
        ]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        sizes = [*(*grid, 1, 1)[:3], *(*(block or [lanes_of(self.arch)]), 1, 1)[:3]]
        for array in arrays:
            hip.qc_interpreter_register_memory(array.ctypes, ctypes.c_size_t(array.nbytes))
        try:
            status = hip.hipModuleLaunchKernel(
                self.function(name), *sizes, lds, None, pointers, None
            )
        finally:
            for array in arrays:
                hip.qc_interpreter_unregister_memory(array.ctypes)
        return check(status)


def kernel_in_assembly(arch, body, pointers=1, directives=""):
    """A kernel named `kernel`. s[0:1] points to its arguments, which are `pointers` pointers."""
    arguments = ", ".join(
        f"{{.offset: {8 * i}, .size: 8, .value_kind: global_buffer}}" for i in range(pointers)
    )
    narrow = lanes_of(arch) == 32
    return f"""
.text
.globl kernel
.p2align 8
kernel:
{body}
.rodata
.p2align 6
.amdhsa_kernel kernel
  .amdhsa_next_free_vgpr {128 if narrow else 144}
  .amdhsa_next_free_sgpr 48
  {".amdhsa_wavefront_size32 1" if narrow else ".amdhsa_accum_offset 128"}
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_group_segment_fixed_size 2048
  .amdhsa_private_segment_fixed_size 64
  .amdhsa_float_denorm_mode_32 3
  {directives}
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {{.name: kernel, .symbol: kernel.kd, .args: [{arguments}],
     .kernarg_segment_size: {8 * pointers},
     .kernarg_segment_align: 8, .group_segment_fixed_size: 2048, .private_segment_fixed_size: 64,
     .wavefront_size: {lanes_of(arch)}, .sgpr_count: 48, .vgpr_count: 128,
     .max_flat_workgroup_size: 1024}}
.end_amdgpu_metadata
"""


class Registers:
    """A wave's v0 to v63 and s0 to s15, with VCC, EXEC, SCC and M0 as s16 to s21."""

    NAMES = {"vcc": 16, "exec": 18, "scc": 20, "m0": 21}  # noqa: RUF012

    def __init__(self):
        self.v = np.zeros((64, 64), np.uint32)
        self.s = np.zeros(24, np.uint32)
        self.s[18:20] = 0xFFFFFFFF


class Snippets(Module):
    """Runs pieces of assembly in one wave, between given registers. s[24:25] points to memory."""

    def __init__(self, arch, snippets):
        scalars = [*(f"s{i}" for i in range(16)), "vcc_lo", "vcc_hi", "s38", "s39", "s37", "m0"]
        rows = [f"v_add_co_u32 v127, {'s[40:41]' if lanes_of(arch) == 64 else 's40'}, s36, v127"]

        def each_row(transfer):
            return [line for i in range(64) for line in (transfer.format(i), *rows)]

        lines = [
            *("s_load_dwordx4 s[32:35], s[0:1], 0", "s_load_dwordx2 s[24:25], s[0:1], 16"),
            *("s_movk_i32 s36, 256", "v_lshlrev_b32 v126, 2, v0", "v_mov_b32 v127, v126"),
            *each_row("global_load_dword v{}, v127, s[32:33]"),
            *(
                f"s_load_dword s42, s[34:35], {4 * i}\ns_mov_b32 {name}, s42"
                for i, name in enumerate(scalars)
            ),
            # Jumps to the nth of the branches that follow.
            *("s_load_dword s42, s[34:35], 88", "s_lshl2_add_u32 s42, s42, 20"),
            *("s_getpc_b64 s[44:45]", "s_add_u32 s44, s44, s42", "s_addc_u32 s45, s45, 0"),
            *("s_cmp_lg_u32 s37, 0", "s_mov_b64 exec, s[38:39]", "s_setpc_b64 s[44:45]"),
            *(f"s_branch snippet{i}" for i in range(len(snippets))),
            *(f"snippet{i}:\n{text}\ns_branch done" for i, text in enumerate(snippets)),
            *("done:", "s_cselect_b32 s37, 1, 0", "s_mov_b64 s[38:39], exec", "s_mov_b64 exec, -1"),
            "v_mov_b32 v127, v126",
            *each_row("global_store_dword v127, v{}, s[32:33]"),
            "v_mov_b32 v127, 0",
            *(
                f"v_mov_b32 v126, {name}\nglobal_store_dword v127, v126, s[34:35] offset:{4 * i}"
                for i, name in enumerate(scalars)
            ),
            "s_endpgm",
        ]
        super().__init__(arch, assemble(arch, kernel_in_assembly(arch, "\n".join(lines), 3)))

    def run(self, number, registers, memory=None):
        """Changes `registers` and `memory` as that snippet does."""
        registers.s[22] = number
        memory = np.zeros(1, np.uint32) if memory is None else memory
        assert self.launch("kernel", registers.v, registers.s, memory) == 0

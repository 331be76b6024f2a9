"""The stand-in for the HIP runtime, and kernels as Clang compiles them."""

import ctypes
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from interpreted import (
    ARCHITECTURES,
    STAND_IN,
    DeviceMemory,
    Module,
    Stopped,
    assemble,
    check,
    compile_hip,
    hip,
    kernel_in_assembly,
    lanes_of,
    llvm,
    start,
    take_counts,
)

INVALID_VALUE, INVALID_CONFIGURATION, LAUNCH_FAILURE = 1, 9, 719

KERNELS = """
DEVICE int table[4] = {2, 3, 5, 7};
DEVICE int* table_pointer = table;

DEVICE int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
DEVICE __attribute__((noinline)) void twice(float* value) { *value *= 2; }
DEVICE __attribute__((noinline)) void negate(float* value) { *value = -*value; }

KERNEL mixture(const float* x, double* out) {
  static SHARED float mirrored[96];
  const int i = THREAD;
  float own[5];
  for (int k = 0; k < 5; ++k) own[k] = x[i] + k;
  mirrored[95 - i] = x[i];
  (i % 3 ? twice : negate)(i % 2 ? &own[i % 5] : &mirrored[95 - i]);
  BARRIER();
  const long wide = (long)(x[i] * 1e12f);
  const double results[] = {own[i % 5], mirrored[i], x[i] / x[95 - i], (double)x[i] / 3,
                            (double)(wide / (i + 1)), (double)((_Float16)x[i] * (_Float16)3),
                            (double)fibonacci(i % 7), (double)table_pointer[i % 4]};
  for (int k = 0; k < 8; ++k) out[k * 96 + i] = results[k];
}

KERNEL place(int* out, int base) {
  const int row = __builtin_amdgcn_workitem_id_y() + 5 * __builtin_amdgcn_workitem_id_z();
  const int groups = __builtin_amdgcn_workgroup_id_y() + 3 * __builtin_amdgcn_workgroup_id_z();
  out[(GROUP + 2 * groups) * 105 + THREAD + 3 * row] +=
      base + __builtin_amdgcn_workgroup_size_y() * __builtin_amdgcn_grid_size_z();
}

KERNEL __attribute__((amdgpu_flat_work_group_size(1, 64))) bounded(int*) {}
"""


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_compiled_kernels_agree_with_numpy(level):
    image = compile_hip(ARCHITECTURES, KERNELS, level)
    x, i = np.random.default_rng(1).normal(size=96).astype(np.float32), np.arange(96)
    factor = np.where(i % 3, 2, -1)
    wide = (x * np.float32(1e12)).astype(np.int64)
    expected = [
        (x + (i % 5).astype(np.float32)) * np.where(i % 2, factor, 1),
        (x * np.where(i % 2, 1, factor))[::-1],
        x / x[::-1],
        x.astype(np.float64) / 3,
        np.sign(wide) * (abs(wide) // (i + 1)),
        x.astype(np.float16) * np.float16(3),
        np.array([0, 1, 1, 2, 3, 5, 8])[i % 7],
        np.array([2, 3, 5, 7])[i % 4],
    ]
    for arch in ARCHITECTURES:
        with Module(arch, image) as module:
            out = np.zeros((8, 96))
            assert module.launch("mixture", x, out, block=[96]) == 0
            np.testing.assert_array_equal(out, expected, err_msg=arch)
            visits = np.zeros(24 * 105, np.int32)
            assert module.launch("place", visits, 1000, grid=[2, 3, 4], block=[3, 5, 7]) == 0
            assert (visits == 1000 + 5 * 28).all(), arch


@pytest.mark.parametrize(
    ("arch", "options"),
    [
        ("gfx942", ["--offload-compress"]),
        ("gfx942", ["--no-gpu-bundle-output", "-mllvm", "-amdgpu-kernarg-preload-count=4"]),
        ("gfx1100", ["-mwavefrontsize64"]),
        ("gfx1100", ["-mcode-object-version=4"]),
        ("gfx1100", ["--no-offload-arch=all", "--offload-arch=gfx11-generic"]),
    ],
)
def test_other_forms_of_code_run(arch, options):
    with Module(arch, compile_hip([arch], KERNELS, "-O1", *options)) as module:
        visits = np.zeros(105, np.int32)
        assert module.launch("place", visits, 1000, block=[3, 5, 7]) == 0
        assert (visits == 1035).all()


def test_modules_behave_as_hips_do():
    image = compile_hip(["gfx942"], KERNELS, "-O2")
    with pytest.raises(Stopped, match=r"unsupported: .*not compiled for gfx950, but for gfx942"):
        Module("gfx950", image)
    with pytest.raises(Stopped, match=r"unsupported: .*neither an AMD code object"):
        Module("gfx950", bytes(100))
    with Module("gfx942", image) as module:
        out = np.zeros(105, np.int32)
        assert module.launch("bounded", out, block=[65]) == LAUNCH_FAILURE
        assert module.launch("place", out, 0, grid=[0]) == INVALID_CONFIGURATION
        assert module.launch("place", out, 0, lds=65537) == INVALID_VALUE
        assert (hip.hipGetLastError(), hip.hipGetLastError()) == (INVALID_VALUE, 0)

        # The arguments as one buffer, as assembly kernels take them.
        take_counts()
        arguments, size = np.array([out.ctypes.data, 1000]), ctypes.c_size_t(12)
        extra = (ctypes.c_void_p * 5)(1, arguments.ctypes.data, 2, ctypes.addressof(size), 3)
        assert hip.hipHostRegister(out.ctypes, ctypes.c_size_t(out.nbytes), 0) == 0
        sizes = 1, 1, 1, 3, 5, 7
        status = hip.hipModuleLaunchKernel(module.function("place"), *sizes, 0, None, None, extra)
        assert check(status) == hip.hipHostUnregister(out.ctypes) == 0
        assert (out == 1035).all()
    counts = take_counts()
    assert counts["place", "s_endpgm"] == counts["place", "global_store_dword"] == 2
    assert not take_counts()


def test_a_modules_pointers_are_relocated():
    data = ".data\n.globl first, second\nfirst: .quad second + 4\nsecond: .quad 0\n"
    with Module(
        "gfx942", assemble("gfx942", kernel_in_assembly("gfx942", "s_endpgm") + data)
    ) as module:
        first = ctypes.POINTER(ctypes.c_uint64)()
        assert hip.hipModuleGetGlobal(ctypes.byref(first), None, module.handle, b"first") == 0
        assert first[0] == ctypes.addressof(first.contents) + 12


def test_the_properties_have_the_layout_of_hip_6():
    start("gfx942")
    properties = np.full(1476, 0xFF, np.uint8)
    assert hip.hipGetDevicePropertiesR0600(properties.ctypes, 0) == 0
    # warpSize, multiProcessorCount and gcnArchName, where HIP 7.1's header has them.
    assert properties.view(np.int32)[[308 // 4, 388 // 4, -1]].tolist() == [64, 304, -1]
    assert properties[1160:].tobytes().startswith(b"gfx942:")


def test_memory_starts_as_nans_and_rows_are_copied_by_their_pitch():
    size = ctypes.c_size_t
    memory, rows, out = DeviceMemory(8), np.arange(6, dtype=np.uint8), np.zeros(8, np.uint8)
    extent = size(3), size(2), 0, None
    assert hip.hipMemcpy2DAsync(memory.ctypes, size(4), rows.ctypes, size(3), *extent) == 0
    assert hip.hipMemcpyDtoH(out.ctypes, memory.ctypes, size(8)) == 0
    assert out.tolist() == [0, 1, 2, 255, 3, 4, 5, 255]
    assert (hip.hipFree(memory.ctypes), hip.hipFree(memory.ctypes)) == (0, INVALID_VALUE)
    assert hip.hipGetLastError() == INVALID_VALUE


def test_a_call_that_it_lacks_is_named():
    start("gfx942")
    with pytest.raises(Stopped, match=r"unsupported: .*the runtime call hipGraphLaunch"):
        check(hip.hipGraphLaunch(None, None))
    assert b"it has gfx1100, gfx1201" in hip.qc_interpreter_start(b"gfx90a")


PROGRAM = """
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#undef __global__
#undef __device__
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define CHECK(call) if ((call) != hipSuccess) return printf("failed: %s\\n", #call)

__device__ int step;
__global__ void ramp(char base, long* out) { out[__builtin_amdgcn_workitem_id_x()] += base + step; }

int main() {
  hipDeviceProp_t device;
  int lanes, ten = 10;
  long *memory, out[4];
  hipStream_t stream;
  CHECK(hipGetDeviceProperties(&device, 0));
  CHECK(hipDeviceGetAttribute(&lanes, hipDeviceAttributeWarpSize, 0));
  CHECK(hipMalloc((void**)&memory, sizeof out));
  CHECK(hipStreamCreate(&stream));
  CHECK(hipMemsetAsync(memory, 0, sizeof out, stream));
  CHECK(hipMemcpyToSymbol((const void*)&step, &ten, sizeof ten, 0, hipMemcpyHostToDevice));
  ramp<<<2, 3, 0, stream>>>(1, memory);
  CHECK(hipMemcpy(out, memory, sizeof out, hipMemcpyDeviceToHost));
  printf("%s %d %d %zu: %ld %ld\\n", device.gcnArchName, device.warpSize, lanes,
         device.sharedMemPerBlock, out[2], out[3]);
  puts(hipGetErrorName(hipMemcpy(out, memory + 1, sizeof out, hipMemcpyDeviceToHost)));
  ramp<<<1, 5>>>(1, memory);
  puts(hipGetErrorName(hipDeviceSynchronize()));
}
"""


def test_a_program_that_is_linked_against_the_real_runtime_runs_unchanged():
    if not Path("/usr/include/hip/hip_runtime_api.h").exists():
        pytest.skip("libamdhip64-dev is absent")
    options = ["-nogpuinc", "-nogpulib", "-fhip-new-launch-api", "-D__HIP_PLATFORM_AMD__", "-O2"]
    targets = ["--offload-arch=gfx1100", "--offload-arch=gfx950"]
    Path("a.hip").write_text(PROGRAM)
    llvm("clang++", *options, *targets, "-c", "a.hip", "-o", "a.o")
    subprocess.run(["c++", "a.o", "-lamdhip64", "-o", "program"], check=True)
    for arch, name, lds in [("gfx1100", "", 65536), ("gfx950", ":sramecc+:xnack-", 163840)]:
        env = os.environ | {"LD_LIBRARY_PATH": str(STAND_IN), "QUANTCHECK_EMULATE": arch}
        done = subprocess.run(["./program"], env=env, capture_output=True, text=True, check=True)
        assert done.stdout.splitlines() == [
            f"{arch}{name} {lanes_of(arch)} {lanes_of(arch)} {lds}: 22 0",
            "hipErrorInvalidValue",
            "hipErrorIllegalAddress",
        ]
        assert len(done.stderr.splitlines()) == 1 and "kernel ramp(char, long*)" in done.stderr

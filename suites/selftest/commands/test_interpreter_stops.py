"""The interpreter tells its own limits from a kernel's faults and hangs, and never cries wolf."""

import ctypes
import re

import numpy as np
import pytest
from interpreted import (
    ARCHITECTURES,
    DeviceMemory,
    Module,
    Registers,
    Snippets,
    Stopped,
    assemble,
    check,
    compile_hip,
    hip,
    kernel_in_assembly,
)

KERNELS = """\
KERNEL copy(const int* from, int* to, int shift) {
  to[THREAD] = from[THREAD + shift];
}
KERNEL copy_some(const volatile int* from, int* to, int count) {
  const int value = from[THREAD];
  if (THREAD < count) to[THREAD] = value;
}
KERNEL add(int* to, int at) { __atomic_fetch_add(to + at, 1, __ATOMIC_RELAXED); }
KERNEL private_array(int* to, int at) {
  volatile int own[4] = {};
  to[THREAD] = own[at];
}
KERNEL trap(int*) { __builtin_trap(); }

// What ROCm's device library does for a failed assert: it prints, in two parts here, and traps.
DEVICE long send(long word, const char* text, long number) {
  auto** buffer = ((volatile long***)__builtin_amdgcn_implicitarg_ptr())[10];
  const long packet = (long)buffer[3] % 64;
  volatile long *header = buffer[0] + 3 * packet, *payload = buffer[1] + 512 * packet;
  payload[0] = word, payload[1] = number, payload[2] = *(const long*)text;
  header[0] = 0, header[1] = 1, header[2] = 2 + (1L << 32);
  ((volatile long*)buffer)[4] = 64 + packet;
  while (header[2] >> 32) __builtin_amdgcn_s_sleep(1);
  return payload[0];
}
KERNEL complain(int*) {
  send(send(1 + (2 << 5), "%3d %s\\n", 1) + 2 + (2 << 5), "is odd\\0", -7);
  __builtin_trap();
}

// Reads `read` words of LDS, of which `written` were written, and uses `used`.
KERNEL stage(float* to, int written, int read, int used) {
  static volatile SHARED float tile[64];
  if (THREAD < written) tile[THREAD] = THREAD;
  BARRIER();
  const float ignored = tile[63 - THREAD % 8];
  const float value = tile[THREAD % read];
  to[THREAD] = THREAD < used ? __builtin_fmaxf(value, 0) : written < 0 ? ignored : 0;
}
KERNEL stage_sum(float* to) {
  static SHARED float sum;
  __hip_atomic_fetch_add(&sum, 1.0f, __ATOMIC_RELAXED, 3);
  BARRIER();
  to[THREAD] += sum;
}
KERNEL stage_dynamic(int* to) {
  extern volatile SHARED int words[];
  words[THREAD] = 1;
  to[THREAD] = words[THREAD];
}

// The thread `setter` of the workgroup `group` sets a flag, which all the others wait for.
KERNEL wait_for(int* flag, int group, int setter) {
  if (GROUP == group && __builtin_amdgcn_readfirstlane(THREAD) == setter) {
    __atomic_store_n(flag, 1, __ATOMIC_RELAXED);
  } else if (THREAD < 64) {
    while (__atomic_load_n(flag, __ATOMIC_RELAXED) == 0) continue;
  }
  BARRIER();
}
KERNEL count_waits(int* flag) {
  int waits = 0;
  if (GROUP == 1) __atomic_store_n(flag, 1, __ATOMIC_RELAXED);
  while (__atomic_load_n(flag, __ATOMIC_RELAXED) == 0) ++waits;
  flag[1 + GROUP] = waits;
}
KERNEL count(volatile int* to, int last) {
  for (int i = 0; i != last; i += 2) *to = i;
}
"""


@pytest.fixture(scope="module", params=["gfx1201", "gfx942"])
def image(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("kernels"))
        return request.param, compile_hip([request.param], KERNELS, "-O2", "-gline-tables-only")


@pytest.fixture
def kernels(image):
    with Module(*image) as module:
        yield module


def stop_of(kind, run, *arguments, **options):
    with pytest.raises(Stopped) as stopped:
        run(*arguments, **options)
    assert stopped.value.kind == kind, stopped.value.message
    return stopped.value.message


def words(count, dtype=np.int32):
    """With no other array near it."""
    return np.zeros(count + 2048, dtype)[1024:-1024]


def line_of(text):
    return f"kernel.hip:{KERNELS[: KERNELS.index(text)].count(chr(10)) + 1}"


def test_an_access_outside_every_allocation_is_a_fault_that_says_where(kernels):
    source, target = words(64), words(64)
    assert kernels.launch("copy", source, target, 0, block=[64]) == 0
    message = stop_of("fault", kernels.launch, "copy", source, target, 1, block=[64])
    assert f"a read of 4 bytes at {source.ctypes.data + 256:#x}" in message
    assert "4 bytes past one of 256 bytes" in message
    assert re.search(
        r"kernel copy at 0x\w+ \(global_load.*" + line_of("to[THREAD] = from"), message
    )
    assert "8 bytes before one of" in stop_of("fault", kernels.launch, "copy", source, target, -2)
    assert "a write of 4" in stop_of("fault", kernels.launch, "copy", source, words(3), 0)
    assert "an atomic update" in stop_of("fault", kernels.launch, "add", target, 64)
    assert "scratch memory" in stop_of("fault", kernels.launch, "private_array", target, 1000)
    assert "trapped" in stop_of("fault", kernels.launch, "trap", target)


def test_a_trap_comes_with_what_the_kernel_printed(kernels, capfd):
    message = stop_of("fault", kernels.launch, "complain", words(1), block=[1])
    assert 'after it printed " -7 is odd"' in message
    assert capfd.readouterr().err.startswith(" -7 is odd\n")


def test_a_scalar_load_may_be_widened_past_the_end():
    with Snippets("gfx942", ["s_load_dword s0, s[24:25], s0"]) as snippets:
        registers = Registers()
        snippets.run(0, registers, np.array([7], np.uint16))
        assert registers.s[0] & 0xFFFF == 7
        registers.s[0] = 4
        stop_of("fault", snippets.run, 0, registers, words(2, np.uint16))


def test_unwritten_lds_is_a_fault_only_if_the_result_depends_on_it(kernels):
    out = words(64, np.float32)
    assert kernels.launch("stage", out, 32, 64, 32, block=[64]) == 0
    assert out.tolist() == [*range(32), *[0] * 32]
    message = stop_of("fault", kernels.launch, "stage", out, 32, 64, 33, block=[64])
    assert "at 0x80 takes LDS that was never written" in message
    assert line_of("const float value") in message
    out[:] = 5
    assert "never written" in stop_of("fault", kernels.launch, "stage_sum", out)
    assert (out == 5).all()


def test_garbage_in_device_memory_is_a_fault_only_if_it_reaches_the_host(kernels):
    """As when a GEMM stores whole tiles of partial sums, and a second kernel uses a part."""
    first, second, out = DeviceMemory(256), DeviceMemory(256), words(64, np.float32)

    def copy(to, source, size):
        return check(hip.hipMemcpy(to.ctypes, source.ctypes, ctypes.c_size_t(size), 0))

    assert kernels.launch("stage", first, 32, 64, 64, block=[64]) == 0
    assert kernels.launch("copy_some", first, out, 32, block=[64]) == 0
    assert out[:32].tolist() == list(range(32))
    assert line_of("const float value") in stop_of("fault", copy, out, first, 132)
    message = stop_of("fault", kernels.launch, "copy_some", first, out, 33, block=[64])
    assert line_of("const float value") in message

    # It goes with a copy, by a kernel or by the host, and goes away with a write.
    assert kernels.launch("copy", first, second, 0, block=[64]) == 0
    assert kernels.launch("stage", first, 64, 64, 0, block=[64]) == 0
    assert copy(out, first, 256) == copy(first, second, 256) == copy(out, first, 128) == 0
    assert "never written" in stop_of("fault", copy, out, first, 256)
    assert hip.hipMemset(first.ctypes, 0, ctypes.c_size_t(256)) == copy(out, first, 256) == 0
    assert hip.hipFree(first.ctypes) == hip.hipFree(second.ctypes) == 0


def test_lds_ends_where_the_launch_says(kernels):
    assert kernels.launch("stage_dynamic", words(64), block=[64], lds=256) == 0
    message = stop_of("fault", kernels.launch, "stage_dynamic", words(64), block=[64], lds=252)
    assert "outside the workgroup's 252 bytes of LDS" in message


@pytest.mark.parametrize(("group", "setter"), [(0, 64), (2, 64)])
def test_waiting_for_a_later_wave_or_workgroup_is_no_hang(kernels, group, setter):
    assert kernels.launch("wait_for", words(1), group, setter, grid=[3], block=[128]) == 0


def test_counting_while_waiting_is_no_hang(kernels):
    flag = words(3)
    assert kernels.launch("count_waits", flag, grid=[2]) == 0
    assert flag[1] > flag[2] == 0


def test_waiting_for_what_never_comes_is_a_hang(kernels):
    message = stop_of("hang", kernels.launch, "wait_for", words(1), 9, 64, grid=[3], block=[128])
    assert "repeats the same steps" in message and "waves wait at a barrier" in message


def test_a_loop_that_never_repeats_hangs_at_the_limit(kernels):
    hip.qc_interpreter_set_instruction_limit(ctypes.c_uint64(10**6))
    try:
        assert kernels.launch("count", words(1), 100_000) == 0
        assert "1000000 instructions" in stop_of("hang", kernels.launch, "count", words(1), 1)
    finally:
        hip.qc_interpreter_set_instruction_limit(ctypes.c_uint64(10**9))


def test_a_barrier_that_nobody_signals_is_a_hang():
    source = kernel_in_assembly("gfx1201", "s_barrier_wait -1\ns_endpgm")
    with Module("gfx1201", assemble("gfx1201", source)) as module:
        assert "never signalled" in stop_of("hang", module.launch, "kernel", words(1), block=[64])


LIMITS = {
    "v_cubeid_f32 v0, v1, v2, v3": "the instruction v_cubeid_f32",
    "v_mad_u32_u24 v0, v1, v2, v3 clamp": "the modifier clamp of v_mad_u32_u24",
    "s_getreg_b32 s0, hwreg(2)": "hardware register 2",
    ".long 0xffffffff": "the encoding 0xffffffff",
}


@pytest.mark.parametrize("arch", ARCHITECTURES[::2])
def test_what_is_unknown_is_named_and_only_when_it_is_reached(arch):
    with Snippets(arch, [*LIMITS, "s_branch 1\n.long 0xffffffff"]) as snippets:
        for number, name in enumerate(LIMITS.values()):
            assert name in stop_of("unsupported", snippets.run, number, Registers())
        snippets.run(len(LIMITS), Registers())


def test_what_is_unknown_can_be_listed_without_a_launch():
    image = assemble("gfx942", kernel_in_assembly("gfx942", "\n".join([*LIMITS, "s_endpgm"])))
    reasons = []
    visit = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p)(
        lambda reason, _: reasons.append(reason.decode())
    )
    with Module("gfx942", image):
        size = ctypes.c_size_t(len(image))
        assert hip.qc_interpreter_find_unsupported(image, size, visit, None) is None
    assert len(reasons) == len(LIMITS)
    assert all(name in "\n".join(reasons) for name in LIMITS.values())

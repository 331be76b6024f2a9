// Kernels are compiled with -fsanitize=thread, for its call before each store, and are linked with
// instrumentation.cpp in place of ThreadSanitizer, which knows nothing of barriers or waves.
// -fsanitize=bounds guards their local and shared arrays, which have no guard bands.
// -fsanitize=shift-exponent finds a shift that x86 wraps round, and that a GPU need not.
//
// The race check needs no other call. Told that those do nothing, GCC drops them, and a kernel
// keeps its speed. Other compilers make the calls, to empty functions.
#pragma once

#if defined(__SANITIZE_THREAD__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wattributes"
extern "C" {
[[gnu::const]] void __builtin___tsan_read1(void*) noexcept;
[[gnu::const]] void __builtin___tsan_read2(void*) noexcept;
[[gnu::const]] void __builtin___tsan_read4(void*) noexcept;
[[gnu::const]] void __builtin___tsan_read8(void*) noexcept;
[[gnu::const]] void __builtin___tsan_read16(void*) noexcept;
[[gnu::const]] void __builtin___tsan_read_range(void*, long) noexcept;
[[gnu::const]] void __builtin___tsan_func_entry(void*) noexcept;
[[gnu::const]] void __builtin___tsan_func_exit(void*) noexcept;
}
#pragma GCC diagnostic pop
#endif

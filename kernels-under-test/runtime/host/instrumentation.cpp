// The functions that instrumented kernels call. See instrumentation.hpp.

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "runtime/host/race_check.hpp"

using runtime::host::race_check::note_store;

// The names are the compiler's, and the macros take types.
// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses, readability-identifier-*)

#define QC_ACCESSES(bytes)                            \
  void __tsan_read##bytes(void*) {}                   \
  void __tsan_unaligned_read##bytes(void*) {}         \
  void __tsan_write##bytes(void* address) {           \
    note_store(address, bytes);                       \
  }                                                   \
  void __tsan_unaligned_write##bytes(void* address) { \
    note_store(address, bytes);                       \
  }

#define QC_UPDATE(bits, T, name, builtin)                    \
  T __tsan_atomic##bits##_##name(T* address, T value, int) { \
    return builtin(address, value, __ATOMIC_SEQ_CST);        \
  }

#define QC_COMPARE(bits, T, strength)                                                           \
  bool __tsan_atomic##bits##_compare_exchange_##strength(T* address, T* expected, T value, int, \
                                                         int) {                                 \
    return __atomic_compare_exchange_n(address, expected, value, false, __ATOMIC_SEQ_CST,       \
                                       __ATOMIC_SEQ_CST);                                       \
  }

// The host code beside a kernel has atomics: in shared pointers, counters and static variables.
#define QC_ATOMICS(bits, T)                                    \
  T __tsan_atomic##bits##_load(const T* address, int) {        \
    return __atomic_load_n(address, __ATOMIC_SEQ_CST);         \
  }                                                            \
  void __tsan_atomic##bits##_store(T* address, T value, int) { \
    __atomic_store_n(address, value, __ATOMIC_SEQ_CST);        \
  }                                                            \
  QC_UPDATE(bits, T, exchange, __atomic_exchange_n)            \
  QC_UPDATE(bits, T, fetch_add, __atomic_fetch_add)            \
  QC_UPDATE(bits, T, fetch_sub, __atomic_fetch_sub)            \
  QC_COMPARE(bits, T, strong)                                  \
  QC_COMPARE(bits, T, weak)

extern "C" {

QC_ACCESSES(1)
QC_ACCESSES(2)
QC_ACCESSES(4)
QC_ACCESSES(8)
QC_ACCESSES(16)
QC_ATOMICS(8, std::uint8_t)
QC_ATOMICS(16, std::uint16_t)
QC_ATOMICS(32, std::uint32_t)
QC_ATOMICS(64, std::uint64_t)

void __tsan_write_range(void* address, std::size_t bytes) {
  note_store(address, bytes);
}

/// How the compiler's description of a check begins.
struct SourceLine {
  const char* file;
  std::uint32_t line;
};

[[noreturn]] void __ubsan_handle_out_of_bounds_abort(const SourceLine* place, std::intptr_t index) {
  std::fprintf(stderr, "%s:%u: index %td is outside its array\n", place->file, place->line, index);
  std::abort();
}

[[noreturn]] void __ubsan_handle_shift_out_of_bounds_abort(const SourceLine* place, std::intptr_t,
                                                           std::intptr_t count) {
  std::fprintf(stderr, "%s:%u: a shift by %d is undefined\n", place->file, place->line,
               static_cast<int>(count));
  std::abort();
}

void __tsan_init() {}
void __tsan_read_range(void*, std::size_t) {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_vptr_read(void**) {}
void __tsan_vptr_update(void**, void*) {}

#ifdef __clang__
void* __tsan_memcpy(void* target, const void* source, std::size_t bytes) {
  return __builtin_memcpy(target, source, bytes);
}

void* __tsan_memmove(void* target, const void* source, std::size_t bytes) {
  return __builtin_memmove(target, source, bytes);
}

void* __tsan_memset(void* target, int byte, std::size_t bytes) {
  return __builtin_memset(target, byte, bytes);
}
#endif
}

// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses, readability-identifier-*)

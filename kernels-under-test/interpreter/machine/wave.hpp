// The state of a wave, and loops over its lanes.
#pragma once

#include <array>
#include <bit>
#include <functional>
#include <vector>

#include "interpreter/llvm/instruction.hpp"
#include "interpreter/machine/memory.hpp"

namespace interpreter {

constexpr int kMostLanes = 64;

/// One vector register, or 32 bits of some value in every lane.
struct alignas(64) Row {
  u32 lane[kMostLanes];

  u32& operator[](int index) { return lane[index]; }
  u32 operator[](int index) const { return lane[index]; }
};

/// The fields of the MODE register that have an effect here.
namespace mode {
constexpr u32 kRounding = 0xf, kKeepsDenormalInputs = 1 << 4, kKeepsDenormalResults = 1 << 5;
constexpr u32 kSaturates = 1 << 23, kIndexesRegisters = 1 << 27, kSkipsVector = 1 << 28;
constexpr u32 kUsual = kKeepsDenormalInputs | kKeepsDenormalResults;
}  // namespace mode

struct Wave {
  enum class State : u8 { kRunning, kSleeping, kAtBarrier, kEnded };

  std::array<u32, kScalarRegisters> s{};
  std::vector<Row> v;
  /// The offset in the image at which the wave goes on.
  u64 pc = 0;
  u32 mode = 0;
  int lanes = 0;
  bool scc = false;
  State state = State::kRunning;
  /// It has reached the barrier, and then: so have all the others.
  bool signalled = false, released = false;

  /// `scratch_bytes` for each lane.
  std::vector<u8> scratch;
  u32 scratch_bytes = 0;
  Lds* lds = nullptr;
  GlobalMemory* global = nullptr;
  /// The instructions that its workgroup has executed, which serve as its clock.
  u64 clock = 0;

  u64 pair(int index) const { return s[index] | u64{s[index + 1]} << 32; }
  void set_pair(int index, u64 value) { s[index] = value, s[index + 1] = value >> 32; }

  /// A bit for each lane, in one scalar register or two.
  u64 mask(int index) const { return lanes == 32 ? s[index] : pair(index); }
  void set_mask(int index, u64 value) {
    s[index] = value;
    if (lanes == 64) s[index + 1] = value >> 32;
  }
  u64 exec() const { return mask(kExec); }
  u64 all_lanes() const { return ~u64{0} >> (64 - lanes); }

  /// To be called before each access to global memory.
  void settle(Access access, u64 address, u64 bytes) const {
    if (!global->doubts.empty()) global->settle(access, address, bytes, lds->garbage_elsewhere());
  }

  /// The register that lies `offset` after another, with that offset known only at run time.
  Row& indexed(int index, u32 offset) {
    // The hardware reads v0 in place of a register that the wave does not have.
    return v[index + u64{offset} < v.size() ? index + offset : 0];
  }
};

/// What an instruction does.
using Action = std::function<void(Wave&)>;

/// Calls `step` for every lane, active or not, in a loop that the compiler turns into SIMD. So one
/// lane's step must not read what another's writes.
template <class Step>
[[gnu::always_inline]] inline void for_all(int lanes, Step step) {
  for (int first = 0; first < lanes; first += 32) {
#pragma omp simd
    for (int i = 0; i < 32; ++i) step(first + i);
  }
}

/// Calls `step` for the lanes of `mask`, in order.
template <class Step>
[[gnu::always_inline]] inline void for_active(u64 mask, Step step) {
  while (mask != 0) {
    const int first = std::countr_zero(mask), end = first + std::countr_one(mask >> first);
    for (int lane = first; lane < end; ++lane) step(lane);
    mask = end < 64 ? mask >> end << end : 0;
  }
}

inline bool has_lane(u64 mask, int lane) {
  return (mask >> lane & 1) != 0;
}

inline void fill(Row& row, int lanes, u32 value) {
  for_all(lanes, [&row, value](int lane) { row[lane] = value; });
}

/// Sets each lane to its bit of `mask`.
inline void expand_mask(Row& row, int lanes, u64 mask) {
  for (int first = 0; first < lanes; first += 32) {
    const u32 part = mask >> first;
#pragma omp simd
    for (int i = 0; i < 32; ++i) row[first + i] = part >> i & 1;
  }
}

/// The inverse of expand_mask.
inline u64 pack_mask(const Row& row, int lanes) {
  u64 mask = 0;
  for (int first = 0; first < lanes; first += 32) {
    u32 part = 0;
    for (int i = 0; i < 32; ++i) part |= row[first + i] << i;
    mask |= u64{part} << first;
  }
  return mask;
}

/// Copies the given bits of the lanes of `mask`.
inline void blend(Row& to, const Row& from, int lanes, u64 mask, u32 bits = ~0U) {
  for (int first = 0; first < lanes; first += 32) {
    const u32 part = mask >> first;
    if ((part & bits) == ~0U) {
#pragma omp simd
      for (int i = 0; i < 32; ++i) to[first + i] = from[first + i];
      continue;
    }
#pragma omp simd
    for (int i = 0; i < 32; ++i)
      to[first + i] ^= (to[first + i] ^ from[first + i]) & bits & -(part >> i & 1);
  }
}

}  // namespace interpreter

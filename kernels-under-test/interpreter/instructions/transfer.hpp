// What a memory instruction does once each lane has its address, in whichever memory that is.
#pragma once

#include <optional>
#include <string>

#include "interpreter/machine/wave.hpp"

namespace interpreter {

/// Where each active lane reads or writes.
using Places = std::array<u8*, kMostLanes>;

/// The data of a load or a store.
struct Transfer {
  int bytes = 4;
  bool sign_extend = false;
  /// A d16 transfer uses the half of a register at this bit. A load keeps the other half, or not.
  std::optional<int> half;
  bool preserve = false;

  /// From the end of a mnemonic, after `load_` or `store_`. Empty if a word of it is unknown.
  static std::optional<Transfer> named(std::string_view name, const Architecture& architecture);

  int registers() const { return (bytes + 3) / 4; }
  void load(const Places& places, u64 lanes, Row* to) const;
  void store(const Places& places, u64 lanes, const Row* from) const;
};

struct Atomic {
  int bytes = 4;
  /// It has a second operand: the value to compare with, or the bits to set.
  bool has_second = false;
  u64 (*apply)(u64 old, u64 value, u64 second) = nullptr;

  /// From the end of a mnemonic, such as `smax_x2` or `add_f32`. Empty if it is unknown.
  static std::optional<Atomic> named(std::string name);

  /// Returns the old value. `global` is null for LDS and scratch memory.
  u64 update(u8* place, u64 value, u64 second, GlobalMemory* global) const;
  /// The lanes go in order. `returned` may be null.
  void update(const Places& places, u64 lanes, const Row* values, const Row* seconds, Row* returned,
              GlobalMemory* global) const;
};

/// Takes the modifiers that choose caches, and says whether they ask an atomic for the old value.
bool take_cache_policy(Instruction& instruction);

/// A buffer's descriptor, which is in four scalar registers.
struct Buffer {
  u64 base;
  u32 stride, records;
  /// Whether `records` counts structures, and not bytes.
  bool checks_index, checks_offset, checks_stride;

  Buffer(const Wave& wave, int first_register, const Architecture& architecture, bool indexed);

  /// How many of the bytes are in range. The rest read as zero, and are not written.
  int bytes_in_range(u32 index, u64 offset, int bytes) const {
    if (records == 0 || (checks_index && index >= records) || (checks_stride && offset >= stride))
      return 0;
    if (!checks_offset || offset + bytes <= records) return bytes;
    return offset < records ? static_cast<int>(records - offset) / 4 * 4 : 0;
  }
};

}  // namespace interpreter

// Loads, stores and atomics through global, scratch, flat and buffer addresses.

#include "interpreter/instructions/decode.hpp"
#include "interpreter/instructions/operands.hpp"
#include "interpreter/instructions/transfer.hpp"

namespace interpreter {
namespace {

enum class Space { kGlobal, kScratch, kFlat, kBuffer };

/// Where the active lanes' accesses take place.
struct Located {
  Places places;
  /// The lanes whose places are in global memory.
  u64 global = 0;
  /// A lane that is wholly or partly outside its buffer uses a spare place. Of those that are
  /// partly inside, `inside` has the bytes that are, and `address` where they belong.
  u64 partial = 0;
  u8 spare[kMostLanes][16];
  u8 inside[kMostLanes];
  u64 address[kMostLanes];
};

class Address {
 public:
  /// `position` is that of its first operand. gfx12 has the same operands in the same order.
  Address(Instruction& instruction, Space space, std::size_t position, Access access, int bytes);

  void locate(Wave& wave, Located& located) const {
    if (space_ == Space::kScratch) return locate_in_scratch(wave, located);
    located.global = wave.exec();
    if (space_ == Space::kBuffer) {
      compute_in_buffer(wave, located);
    } else {
      compute_flat(wave, located);
    }
    locate_in_global(wave, located);
  }

  int offset() const { return offset_; }

 private:
  void compute_flat(Wave& wave, Located& located) const;
  void compute_in_buffer(Wave& wave, Located& located) const;
  void locate_in_global(Wave& wave, Located& located) const;
  void locate_in_scratch(Wave& wave, Located& located) const;
  u8* in_scratch(Wave& wave, int lane, u32 address) const;

  Space space_;
  Access access_;
  int bytes_, offset_;
  const Architecture* architecture_;
  u64 instruction_;
  /// Negative if there is no vector register. With `wide_`, it and the next hold a whole address.
  int vector_ = -1;
  bool wide_ = false, indexed_, has_offsets_;
  Uniform scalar_;
  int descriptor_ = 0;
};

Address::Address(Instruction& instruction, Space space, std::size_t position, Access access,
                 int bytes)
    : space_(space),
      access_(access),
      bytes_(bytes),
      offset_(instruction.take_number("offset")),
      architecture_(instruction.target.architecture),
      instruction_(instruction.next - (architecture_->generation == 12 ? 12 : 8)),
      indexed_(instruction.take("idxen")),
      has_offsets_(instruction.take("offen")) {
  if (instruction.operand(position).kind == Operand::kVector) {
    vector_ = instruction.vector(position);
    wide_ = instruction.operand(position).count == 2;
  }
  if (space == Space::kBuffer) descriptor_ = instruction.scalar(position + 1);
  if (space != Space::kFlat) scalar_ = Uniform(instruction.operands.back());
}

void Address::compute_flat(Wave& wave, Located& located) const {
  const Row &low = wave.v[vector_], &high = wave.v[vector_ + (wide_ ? 1 : 0)];
  for_all(wave.lanes, [&low, &high, &located, base = scalar_(wave) + offset_,
                       high_bits = wide_ ? ~0U : 0](int lane) {
    located.address[lane] = base + (low[lane] | u64{high[lane] & high_bits} << 32);
  });
  if (space_ != Space::kFlat) return;
  for_active(wave.exec(), [&](int lane) {
    const u32 address = located.address[lane];
    if (high[lane] == kSharedAperture >> 32) {
      located.places[lane] = wave.lds->locate(access_, address, bytes_, instruction_);
    } else if (high[lane] == kPrivateAperture >> 32) {
      located.places[lane] = in_scratch(wave, lane, address);
    } else {
      return;
    }
    located.global &= ~(u64{1} << lane);
  });
}

void Address::compute_in_buffer(Wave& wave, Located& located) const {
  const Buffer buffer(wave, descriptor_, *architecture_, indexed_);
  const u64 scalar_offset = scalar_.word(wave);
  for_active(wave.exec(), [&](int lane) {
    const u32 index = indexed_ ? wave.v[vector_][lane] : 0;
    const u32 offset = offset_ + (has_offsets_ ? wave.v[vector_ + (indexed_ ? 1 : 0)][lane] : 0);
    const u64 address = buffer.base + scalar_offset + offset + u64{index} * buffer.stride;
    located.address[lane] = address;
    const int inside =
        buffer.bytes_in_range(index, offset + (buffer.checks_offset ? scalar_offset : 0), bytes_);
    if (inside == bytes_) return;
    located.global &= ~(u64{1} << lane);
    located.places[lane] = located.spare[lane];
    std::memset(located.spare[lane], 0, sizeof located.spare[lane]);
    if (inside == 0 || access_ == Access::kAtomic) return;
    wave.global->check(access_, address, inside);
    wave.settle(access_, address, inside);
    std::memcpy(located.spare[lane], pointer_to(address), inside);
    located.partial |= u64{1} << lane;
    located.inside[lane] = inside;
  });
}

void Address::locate_in_global(Wave& wave, Located& located) const {
  if (located.global == 0) return;
  // Nearly always, one allocation holds every lane's access.
  Range range =
      wave.global->check(access_, located.address[std::countr_zero(located.global)], bytes_);
  for_active(located.global, [&, bytes = bytes_](int lane) {
    const u64 address = located.address[lane];
    if (address - range.begin > range.size - bytes)
      range = wave.global->check(access_, address, bytes);
    located.places[lane] = pointer_to(address);
  });
  if (!wave.global->doubts.empty())
    for_active(located.global,
               [&](int lane) { wave.settle(access_, located.address[lane], bytes_); });
}

u8* Address::in_scratch(Wave& wave, int lane, u32 address) const {
  if (!Range{0, wave.scratch_bytes}.holds(address, bytes_)) {
    fault(describe(access_, address, bytes_) + " is outside the thread's " +
          std::to_string(wave.scratch_bytes) + " bytes of scratch memory");
  }
  return &wave.scratch[u64{wave.scratch_bytes} * lane + address];
}

void Address::locate_in_scratch(Wave& wave, Located& located) const {
  const u32 base = scalar_.word(wave) + offset_;
  for_active(wave.exec(), [&](int lane) {
    located.places[lane] =
        in_scratch(wave, lane, base + (vector_ >= 0 ? wave.v[vector_][lane] : 0));
  });
}

Action decode_load(Instruction& instruction, Space space, const Transfer& transfer) {
  return [transfer, to = instruction.vector(0),
          address = Address(instruction, space, 1, Access::kRead, transfer.bytes)](Wave& wave) {
    Located located;
    address.locate(wave, located);
    transfer.load(located.places, wave.exec(), &wave.v[to]);
  };
}

/// The lanes' data goes to LDS, side by side from the address in M0.
Action decode_load_to_lds(Instruction& instruction, Space space, const Transfer& transfer) {
  return [transfer, address = Address(instruction, space, 0, Access::kRead, transfer.bytes),
          lds_bytes = instruction.target.architecture->lds_bytes](Wave& wave) {
    Located located;
    address.locate(wave, located);
    Row data[4] = {};
    transfer.load(located.places, wave.exec(), data);
    const Transfer whole_words{.bytes = 4 * transfer.registers()};
    const u32 start = bits_of(wave.s[kM0], 0, 18) + address.offset();
    // Kernels mask such a load with an address that no LDS has.
    if (start >= lds_bytes) return;
    for_active(wave.exec(), [&](int lane) {
      located.places[lane] =
          wave.lds->locate(Access::kWrite, start + lane * std::bit_ceil<u32>(whole_words.bytes),
                           whole_words.bytes, 0);
    });
    whole_words.store(located.places, wave.exec(), data);
  };
}

Action decode_store(Instruction& instruction, Space space, const Transfer& transfer) {
  const bool data_first = space == Space::kBuffer;
  return [transfer, from = instruction.vector(data_first ? 0 : 1),
          address = Address(instruction, space, data_first ? 1 : 0, Access::kWrite,
                            transfer.bytes)](Wave& wave) {
    Located located;
    address.locate(wave, located);
    // Without a journal, it is enough to note one lane's change.
    const u64 noted =
        wave.global->keeps_journal() ? located.global : located.global & -located.global;
    for_active(noted,
               [&](int lane) { wave.global->will_change(located.places[lane], transfer.bytes); });
    transfer.store(located.places, wave.exec(), &wave.v[from]);
    for_active(located.partial, [&](int lane) {
      wave.global->will_change(pointer_to(located.address[lane]), located.inside[lane]);
      std::memcpy(pointer_to(located.address[lane]), located.spare[lane], located.inside[lane]);
    });
  };
}

Action decode_atomic(Instruction& instruction, Space space, const Atomic& atomic, bool returns) {
  // A buffer's atomic returns the old value in place of its data.
  const int position = space == Space::kBuffer || returns ? 1 : 0;
  const int data = instruction.vector(space == Space::kBuffer ? 0 : position + 1);
  return
      [=, to = instruction.operand(0).index,
       second = data + (atomic.has_second ? atomic.bytes / 4 : 0),
       address = Address(instruction, space, position, Access::kAtomic, atomic.bytes)](Wave& wave) {
        Located located;
        address.locate(wave, located);
        const auto update = [&](u64 lanes, GlobalMemory* global) {
          atomic.update(located.places, lanes, &wave.v[data], &wave.v[second],
                        returns ? &wave.v[to] : nullptr, global);
        };
        update(located.global, wave.global);
        update(wave.exec() & ~located.global, nullptr);
      };
}

}  // namespace

Action decode_vector_memory(Instruction& instruction) {
  constexpr std::pair<std::string_view, Space> kSpaces[] = {{"global_", Space::kGlobal},
                                                            {"scratch_", Space::kScratch},
                                                            {"flat_", Space::kFlat},
                                                            {"buffer_", Space::kBuffer}};
  const auto* found = std::ranges::find_if(
      kSpaces, [&](const auto& entry) { return instruction.mnemonic.starts_with(entry.first); });
  if (found == std::end(kSpaces)) return {};
  const Space space = found->second;
  std::string name = instruction.mnemonic.substr(found->first.size());
  const bool returns = take_cache_policy(instruction);
  if (replace(name, "atomic_")) {
    const std::optional<Atomic> atomic = Atomic::named(name);
    return atomic ? decode_atomic(instruction, space, *atomic, returns) : Action();
  }
  const bool loads = replace(name, "load_");
  if (!loads && !replace(name, "store_")) return {};
  const bool to_lds = loads && (replace(name, "lds_") || instruction.take("lds"));
  const std::optional<Transfer> transfer = Transfer::named(name, *instruction.target.architecture);
  if (!transfer) return {};
  return (to_lds  ? decode_load_to_lds
          : loads ? decode_load
                  : decode_store)(instruction, space, *transfer);
}

}  // namespace interpreter

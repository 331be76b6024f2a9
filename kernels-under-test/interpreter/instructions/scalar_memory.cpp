// Loads, stores and atomics of the scalar unit.

#include "interpreter/instructions/decode.hpp"
#include "interpreter/instructions/operands.hpp"
#include "interpreter/instructions/transfer.hpp"

namespace interpreter {
namespace {

/// A base in two registers, plus an offset.
struct Address {
  int base;
  Uniform offset;
  i64 immediate;

  explicit Address(Instruction& instruction)
      : base(instruction.scalar(1)),
        offset(instruction.operand(2)),
        immediate(instruction.take_number("offset")) {}

  u64 operator()(const Wave& wave, int bytes) const {
    return (wave.pair(base) + offset(wave) + immediate) & -std::min(bytes, 4);
  }
};

void read(Wave& wave, u64 address, u32 bytes, void* to) {
  // Compilers widen a scalar load to a whole word, and to a wider type that its alignment allows.
  // That cannot fault, so it is enough that such a load starts in an allocation.
  const Range range = wave.global->nearest(address);
  if (!range.holds(address, address % std::bit_ceil(bytes) == 0 ? 1 : bytes))
    wave.global->check(Access::kRead, address, bytes);
  const u64 inside = std::min<u64>(bytes, range.begin + range.size - address);
  wave.settle(Access::kRead, address, inside);
  if (inside < bytes) std::memset(to, 0xff, bytes);
  std::memcpy(to, pointer_to(address), inside);
}

void extend(u32& word, const Transfer& transfer) {
  const int bits = 8 * transfer.bytes;
  if (bits < 32) word = transfer.sign_extend ? sign_extended(word, bits) : bits_of(word, 0, bits);
}

Action decode_load(Instruction& instruction, const Transfer& transfer, bool from_buffer) {
  const int to = instruction.scalar(0);
  const Address address(instruction);
  if (!from_buffer) {
    return [=](Wave& wave) {
      read(wave, address(wave, transfer.bytes), transfer.bytes, &wave.s[to]);
      extend(wave.s[to], transfer);
    };
  }
  return [=, architecture = instruction.target.architecture](Wave& wave) {
    const Buffer buffer(wave, address.base, *architecture, false);
    const u64 size = u64{buffer.records} * std::max(buffer.stride, 1U);
    const int bytes = std::min(transfer.bytes, 4);
    u64 offset = (address.offset(wave) + address.immediate) & -bytes;
    u32 words[16] = {};
    for (int word = 0; word < transfer.registers() && offset < size; ++word, offset += 4)
      read(wave, buffer.base + offset, bytes, &words[word]);
    std::copy_n(words, transfer.registers(), &wave.s[to]);
    extend(wave.s[to], transfer);
  };
}

Action decode_store(Instruction& instruction, int bytes) {
  return [bytes, from = instruction.scalar(0), address = Address(instruction)](Wave& wave) {
    const u64 at = address(wave, bytes);
    wave.global->check(Access::kWrite, at, bytes);
    wave.settle(Access::kWrite, at, bytes);
    wave.global->will_change(pointer_to(at), bytes);
    std::memcpy(pointer_to(at), &wave.s[from], bytes);
  };
}

Action decode_atomic(Instruction& instruction, const Atomic& atomic, bool returns) {
  return [=, data = instruction.scalar(0), address = Address(instruction)](Wave& wave) {
    const u64 at = address(wave, atomic.bytes);
    const auto value = [&](int index) {
      return atomic.bytes == 4 ? wave.s[index] : wave.pair(index);
    };
    wave.global->check(Access::kAtomic, at, atomic.bytes);
    wave.settle(Access::kAtomic, at, atomic.bytes);
    const u64 old =
        atomic.update(pointer_to(at), value(data), value(data + atomic.bytes / 4), wave.global);
    if (returns) std::memcpy(&wave.s[data], &old, atomic.bytes);
  };
}

}  // namespace

Action decode_scalar_memory(Instruction& instruction) {
  std::string name = instruction.mnemonic;
  if (replace(name, "s_atomic_")) {
    const std::optional<Atomic> atomic = Atomic::named(name);
    return atomic ? decode_atomic(instruction, *atomic, take_cache_policy(instruction)) : Action();
  }
  const bool from_buffer = replace(name, "s_buffer_load_"), stores = replace(name, "s_store_");
  if (!from_buffer && !stores && !replace(name, "s_load_")) return {};
  const std::optional<Transfer> transfer = Transfer::named(name, *instruction.target.architecture);
  if (!transfer) return {};
  take_cache_policy(instruction);
  return stores ? decode_store(instruction, transfer->bytes)
                : decode_load(instruction, *transfer, from_buffer);
}

}  // namespace interpreter

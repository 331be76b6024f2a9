// Loads, stores and atomics in LDS.

#include "interpreter/instructions/decode.hpp"
#include "interpreter/instructions/numbers.hpp"
#include "interpreter/instructions/transfer.hpp"

namespace interpreter {
namespace {

/// Every DS instruction has this many bytes.
constexpr u64 kEncodingBytes = 8;

struct Address {
  /// Negative where the address is M0 plus four times the lane's number.
  int base;
  u32 offset;
  int bytes;
  u64 instruction;

  /// Sets the places without a call for each lane, unless one needs a closer look.
  template <int kBytes>
  bool locate_quickly(Wave& wave, Access access, Places& places) const {
    using Unit =
        std::conditional_t<kBytes % 8 == 0, u64, std::conditional_t<kBytes % 4 == 0, u32, u8>>;
    if (base < 0 || wave.lds->size() < kBytes || access == Access::kAtomic) return false;
    u8 *const data = wave.lds->data(), *const written = wave.lds->written();
    const Row& addresses = wave.v[base];
    Row outside;
    for_all(wave.lanes, [=, &addresses, &outside, &places, add = offset,
                         last = wave.lds->size() - kBytes](int lane) {
      const u32 address = addresses[lane] + add;
      outside[lane] = address > last;
      places[lane] = data + std::min(address, last);
    });
    if ((pack_mask(outside, wave.lanes) & wave.exec()) != 0) return false;
    const auto marks = [&](int lane) { return written + (places[lane] - data); };
    if (access == Access::kWrite) {
      for_active(wave.exec(), [&](int lane) { std::memset(marks(lane), 0xff, kBytes); });
      return true;
    }
    constexpr Unit kWritten = std::numeric_limits<Unit>::max();
    Unit all = kWritten;
    for_active(wave.exec(), [&](int lane) {
      for (int at = 0; at < kBytes; at += sizeof all) all &= load<Unit>(marks(lane) + at);
    });
    return all == kWritten;
  }

  void locate(Wave& wave, Access access, Places& places) const {
    const auto quickly = bytes == 1    ? &Address::locate_quickly<1>
                         : bytes == 2  ? &Address::locate_quickly<2>
                         : bytes == 4  ? &Address::locate_quickly<4>
                         : bytes == 8  ? &Address::locate_quickly<8>
                         : bytes == 12 ? &Address::locate_quickly<12>
                                       : &Address::locate_quickly<16>;
    if ((this->*quickly)(wave, access, places)) return;
    for_active(wave.exec(), [&](int lane) {
      const u32 start = base >= 0 ? wave.v[base][lane] : (wave.s[kM0] & 0xffff) + 4 * lane;
      places[lane] = wave.lds->locate(access, start + offset, bytes, instruction);
    });
  }
};

Address address_of(Instruction& instruction, int base, int bytes) {
  return {base, static_cast<u32>(instruction.take_number("offset")), bytes,
          instruction.next - kEncodingBytes};
}

/// `stride` is in elements.
Action decode_two_addresses(Instruction& instruction, const Transfer& transfer, bool loads,
                            int stride) {
  Address first = address_of(instruction, instruction.vector(loads ? 1 : 0), transfer.bytes);
  Address second = first;
  first.offset = instruction.take_number("offset0") * stride * transfer.bytes;
  second.offset = instruction.take_number("offset1") * stride * transfer.bytes;
  if (loads) {
    return [=, to = instruction.vector(0)](Wave& wave) {
      Places places[2];
      first.locate(wave, Access::kRead, places[0]);
      second.locate(wave, Access::kRead, places[1]);
      transfer.load(places[0], wave.exec(), &wave.v[to]);
      transfer.load(places[1], wave.exec(), &wave.v[to + transfer.registers()]);
    };
  }
  return [=, from = std::array{instruction.vector(1), instruction.vector(2)}](Wave& wave) {
    Places places;
    first.locate(wave, Access::kWrite, places);
    transfer.store(places, wave.exec(), &wave.v[from[0]]);
    second.locate(wave, Access::kWrite, places);
    transfer.store(places, wave.exec(), &wave.v[from[1]]);
  };
}

Action decode_transfer(Instruction& instruction, const Transfer& transfer, bool loads,
                       bool by_lane) {
  const Address address =
      address_of(instruction, by_lane ? -1 : instruction.vector(loads ? 1 : 0), transfer.bytes);
  const int data = instruction.vector(loads || by_lane ? 0 : 1);
  return [=](Wave& wave) {
    Places places;
    address.locate(wave, loads ? Access::kRead : Access::kWrite, places);
    loads ? transfer.load(places, wave.exec(), &wave.v[data])
          : transfer.store(places, wave.exec(), &wave.v[data]);
  };
}

/// gfx950's transposing load. Sixteen lanes read a matrix of 16 columns, row after row, and each
/// receives one column.
Action decode_transposing(Instruction& instruction, int bits) {
  return [bits, to = instruction.vector(0),
          address = address_of(instruction, instruction.vector(1), 8)](Wave& wave) {
    if (wave.exec() != wave.all_lanes()) unsupported("a transposing load with inactive lanes");
    Places places;
    address.locate(wave, Access::kRead, places);
    for (int lane = 0; lane < wave.lanes; ++lane) {
      u64 column = 0;
      for (int row = 0; row < 64 / bits; ++row) {
        const int bit = (16 * row + lane % 16) * bits;
        const auto words = load<u64>(places[(lane & ~15) + bit / 64]);
        column |= u64{bits_of(words, bit % 64, bits)} << row * bits;
      }
      wave.v[to][lane] = column;
      wave.v[to + 1][lane] = column >> 32;
    }
  };
}

Action decode_atomic(Instruction& instruction, std::string name) {
  const bool returns = replace(name, "_rtn");
  const std::optional<Atomic> atomic = Atomic::named(name);
  if (!atomic) return {};
  const int first = returns ? 1 : 0;
  int value = instruction.vector(first + 1);
  int second = atomic->has_second ? instruction.vector(first + 2) : value;
  if (name.starts_with("cmpst_")) std::swap(value, second);
  return [=, to = instruction.vector(0),
          address = address_of(instruction, instruction.vector(first), atomic->bytes)](Wave& wave) {
    Places places;
    address.locate(wave, Access::kAtomic, places);
    atomic->update(places, wave.exec(), &wave.v[value], &wave.v[second],
                   returns ? &wave.v[to] : nullptr, nullptr);
  };
}

}  // namespace

Action decode_lds(Instruction& instruction) {
  if (!instruction.mnemonic.starts_with("ds_")) return {};
  std::string name = instruction.mnemonic.substr(3);
  if (replace(name, "read_b64_tr_b")) return decode_transposing(instruction, std::stoi(name));
  // CDNA's read2st64 is RDNA's load_2addr_stride64.
  const int stride = replace(name, "st64") || replace(name, "_stride64") ? 64 : 1;
  const bool two = replace(name, "2_b", "_b") || replace(name, "_2addr");
  const bool by_lane = replace(name, "_addtid");
  const bool loads = replace(name, "read_") || replace(name, "load_");
  if (!loads && !replace(name, "write_") && !replace(name, "store_"))
    return decode_atomic(instruction, instruction.mnemonic.substr(3));
  const std::optional<Transfer> transfer = Transfer::named(name, *instruction.target.architecture);
  // What is left of cmpstore is no width.
  if (!transfer) return decode_atomic(instruction, instruction.mnemonic.substr(3));
  return two ? decode_two_addresses(instruction, *transfer, loads, stride)
             : decode_transfer(instruction, *transfer, loads, by_lane);
}

}  // namespace interpreter

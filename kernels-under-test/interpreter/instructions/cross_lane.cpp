// Instructions that move data between lanes, or between registers that are chosen at run time.

#include "interpreter/instructions/decode.hpp"
#include "interpreter/instructions/dpp.hpp"
#include "interpreter/instructions/operands.hpp"

namespace interpreter {
namespace {

constexpr int kNowhere = -1;

struct Pattern {
  const char* modifier;
  /// The bits of each entry, if its value is a list.
  int list_bits;
  int (*origin)(int lane, int value);
};

/// A row is 16 lanes.
constexpr Pattern kPatterns[] = {
    {"quad_perm", 2, [](int l, int list) { return (l & ~3) | (list >> 2 * (l & 3) & 3); }},
    {"dpp8", 3, [](int l, int list) { return (l & ~7) | (list >> 3 * (l & 7) & 7); }},
    {"row_shl", 0, [](int l, int n) { return l % 16 + n < 16 ? l + n : kNowhere; }},
    {"row_shr", 0, [](int l, int n) { return l % 16 >= n ? l - n : kNowhere; }},
    {"row_ror", 0, [](int l, int n) { return (l & ~15) | ((l - n) & 15); }},
    {"row_mirror", 0, [](int l, int /*none*/) { return l ^ 15; }},
    {"row_half_mirror", 0, [](int l, int /*none*/) { return l ^ 7; }},
    {"row_xmask", 0, [](int l, int mask) { return l ^ mask; }},
    {"row_share", 0, [](int l, int n) { return (l & ~15) | n; }},
    {"row_newbcast", 0, [](int l, int n) { return (l & ~15) | n; }},
    // Lane 15 of each row goes to the next row, or lane 31 to the upper half.
    {"row_bcast", 0, [](int l, int n) { return (l & ~n) - 1; }},
    {"wave_shl", 0, [](int l, int /*one*/) { return l < 63 ? l + 1 : kNowhere; }},
    {"wave_shr", 0, [](int l, int /*one*/) { return l - 1; }},
    {"wave_rol", 0, [](int l, int /*one*/) { return (l + 1) & 63; }},
    {"wave_ror", 0, [](int l, int /*one*/) { return (l - 1) & 63; }},
};

/// Each active lane takes the lane `origin(lane)` of a register. An inactive one gives zero.
template <class Origin>
void gather(Wave& wave, int to, int from, u64 readable, Origin origin) {
  Row values, result;
  fill(values, wave.lanes, 0);
  blend(values, wave.v[from], wave.lanes, readable);
  for (int lane = 0; lane < wave.lanes; ++lane) result[lane] = values[origin(lane)];
  blend(wave.v[to], result, wave.lanes, wave.exec());
}

Action decode_lane_access(Instruction& instruction, std::string_view name) {
  if (name == "v_readfirstlane_b32") {
    return [to = instruction.scalar(0), from = instruction.vector(1)](Wave& wave) {
      wave.s[to] = wave.v[from][std::max(trailing_zeros(wave.exec()), 0)];
    };
  }
  if (name == "v_readlane_b32") {
    return [to = instruction.scalar(0), from = instruction.vector(1),
            lane = Uniform(instruction.operand(2))](Wave& wave) {
      wave.s[to] = wave.v[from][lane.word(wave) & (wave.lanes - 1)];
    };
  }
  if (name == "v_writelane_b32") {
    return [to = instruction.vector(0), value = Uniform(instruction.operand(1)),
            lane = Uniform(instruction.operand(2))](Wave& wave) {
      const u32 m0 = (wave.mode & mode::kIndexesRegisters) != 0 ? wave.s[kM0] : 0;
      wave.indexed(to, bits_of(m0, 15, 1) * (m0 & 0xff))[lane.word(wave) & (wave.lanes - 1)] =
          value.word(wave);
    };
  }
  if (!name.starts_with("v_mbcnt_")) return {};
  // Counts the bits of half a mask that lie below the lane's own.
  return [to = instruction.vector(0), mask = Source(instruction.operand(1), {}),
          start = Source(instruction.operand(2), {}),
          shift = contains(name, "_hi_") ? 32 : 0](Wave& wave) {
    Row buffers[2][2];
    const Row &masks = *mask.read(wave, buffers[0]), &starts = *start.read(wave, buffers[1]);
    for_active(wave.exec(), [&](int lane) {
      wave.v[to][lane] =
          starts[lane] + std::popcount(u64{masks[lane]} << shift & ((u64{1} << lane) - 1));
    });
  };
}

Action decode_permlane(Instruction& instruction, std::string_view name) {
  const int to = instruction.vector(0), from = instruction.vector(1);
  if (name == "v_permlane64_b32") {
    return [=](Wave& wave) {
      if (wave.lanes == 64) gather(wave, to, from, ~u64{0}, [](int lane) { return lane ^ 32; });
    };
  }
  if (contains(name, "_swap_")) {
    // The first register's upper groups of lanes change places with the second's lower ones.
    instruction.take("fi"), instruction.take("bound_ctrl");
    return [=, group = contains(name, "16") ? 16 : 32](Wave& wave) {
      const Row first = wave.v[to], second = wave.v[from];
      for_active(wave.exec(), [&](int lane) {
        const bool upper = (lane & group) != 0;
        wave.v[upper ? to : from][lane] = (upper ? second : first)[lane ^ group];
      });
    };
  }
  // Within a row, or from the row beside it. op_sel holds DPP's fi and bound_ctrl.
  const u32 flags = instruction.take_list("op_sel");
  const bool each_lane = contains(name, "_var_");
  return [=, across = contains(name, "x16") ? 16 : 0, low = Source(instruction.operand(2), {}),
          high = Source(instruction.operand(each_lane ? 2 : 3), {})](Wave& wave) {
    Row buffers[2][2];
    const Row* selectors[] = {low.read(wave, buffers[0]), high.read(wave, buffers[1])};
    const Row values = wave.v[from];
    const u64 readable = (flags & 1) != 0 ? ~u64{0} : wave.exec();
    for_active(wave.exec(), [&](int lane) {
      const u32 selector = (*selectors[lane / 8 % 2])[lane] >> (each_lane ? 0 : 4 * (lane % 8));
      const int origin = ((lane & ~15) ^ across) | (selector & 15);
      if (has_lane(readable, origin)) {
        wave.v[to][lane] = values[origin];
      } else if ((flags & 2) != 0) {
        wave.v[to][lane] = 0;
      }
    });
  };
}

int swizzled(int lane, u32 pattern) {
  const int own = lane & 31, half = lane & 32, mask = pattern & 31;
  if (pattern >= 0xe000) {
    const u32 reversed = reversed_bits<u32>(own) >> 27;
    return half | reversed >> std::popcount<u32>(mask) | (own & mask);
  }
  if (pattern >= 0xc000) {
    const int steps = bits_of(pattern, 5, 5) * (bits_of(pattern, 10, 1) != 0 ? -1 : 1);
    return half | (own & mask) | ((own + steps) & ~mask & 31);
  }
  if (pattern >= 0x8000) return (lane & ~3) | bits_of(pattern, 2 * (lane & 3), 2);
  return half | (((own & mask) | bits_of(pattern, 5, 5)) ^ bits_of(pattern, 10, 5));
}

/// These use the LDS unit's wiring, and none of its memory.
Action decode_shuffle(Instruction& instruction, std::string_view name) {
  const int to = instruction.vector(0);
  if (name == "ds_swizzle_b32") {
    instruction.take("offset");
    return [to, from = instruction.vector(1), pattern = instruction.word & 0xffff](Wave& wave) {
      gather(wave, to, from, wave.exec(), [&](int lane) { return swizzled(lane, pattern); });
    };
  }
  const int address = instruction.vector(1), from = instruction.vector(2);
  // gfx11 shuffles each half of a wide wave on its own.
  const int reach =
      (instruction.target.architecture->generation == 11 ? 32 : instruction.target.lanes) - 1;
  const auto other = [=, offset = instruction.take_number("offset")](const Wave& wave, int lane) {
    return (lane & ~reach) | ((wave.v[address][lane] + offset) / 4 & reach);
  };
  if (name == "ds_permute_b32") {
    return [=](Wave& wave) {
      Row result{};
      for_active(wave.exec(), [&](int lane) { result[other(wave, lane)] = wave.v[from][lane]; });
      blend(wave.v[to], result, wave.lanes, wave.exec());
    };
  }
  return [=, inactive = name == "ds_bpermute_fi_b32" ? ~u64{0} : 0](Wave& wave) {
    gather(wave, to, from, wave.exec() | inactive, [&](int lane) { return other(wave, lane); });
  };
}

Action decode_register_move(Instruction& instruction, std::string_view name) {
  if (name == "v_swap_b32" || name == "v_swap_b16") {
    const auto place = [&](int position) {
      const Field half{static_cast<u8>(instruction.operand(position).high ? 16 : 0), 16};
      return Destination{.index = instruction.vector(position),
                         .field = name.ends_with("16") ? half : Field(),
                         .preserve = true};
    };
    return [first = place(0), second = place(1)](Wave& wave) {
      Row values[] = {wave.v[first.index], wave.v[second.index]};
      for (u32& value : values[0].lane) value >>= first.field.first;
      for (u32& value : values[1].lane) value >>= second.field.first;
      first.write(wave, &values[1], wave.exec());
      second.write(wave, &values[0], wave.exec());
    };
  }
  if (name != "v_movrels_b32" && name != "v_movreld_b32" && name != "v_movrelsd_b32") return {};
  return
      [to = instruction.vector(0), from = Source(instruction.operand(1), {}),
       moves_source = name != "v_movreld_b32", moves_result = name != "v_movrels_b32"](Wave& wave) {
        Row buffer[2];
        const u32 offset = wave.s[kM0];
        const Row& values = *from.read(wave, buffer, moves_source ? offset : 0);
        blend(wave.indexed(to, moves_result ? offset : 0), values, wave.lanes, wave.exec());
      };
}

}  // namespace

std::optional<Dpp> Dpp::take(Instruction& instruction) {
  const auto* pattern = std::ranges::find_if(
      kPatterns, [&](const Pattern& candidate) { return instruction.has(candidate.modifier); });
  if (pattern == std::end(kPatterns)) return std::nullopt;
  const int value = pattern->list_bits > 0
                        ? instruction.take_list(pattern->modifier, 0, pattern->list_bits)
                        : instruction.take_number(pattern->modifier);
  instruction.take(pattern->modifier);
  const int rows = instruction.take_number("row_mask", 15),
            banks = instruction.take_number("bank_mask", 15);
  Dpp dpp;
  dpp.reads_zero_ = instruction.take("bound_ctrl") || pattern->list_bits == 3;
  dpp.reads_inactive_ = instruction.take("fi");
  for (int lane = 0; lane < instruction.target.lanes; ++lane) {
    const int origin = pattern->origin(lane, value);
    dpp.origin_[lane] = std::max(origin, 0);
    dpp.has_origin_ |= u64{origin != kNowhere} << lane;
    dpp.enabled_ |= u64{has_lane(rows, lane / 16) && has_lane(banks, lane / 4 % 4)} << lane;
  }
  return dpp;
}

u64 Dpp::move(const Wave& wave, const Row* from, int count, Row* to) const {
  const u64 active = wave.exec();
  u64 valid = has_origin_;
  if (!reads_inactive_ && active != wave.all_lanes()) {
    for (int lane = 0; lane < wave.lanes; ++lane)
      valid &= ~(u64{!has_lane(active, origin_[lane])} << lane);
  }
  for (int row = 0; row < count; ++row) {
    for (int lane = 0; lane < wave.lanes; ++lane) to[row][lane] = from[row][origin_[lane]];
    for_active(wave.all_lanes() & ~valid, [&](int lane) { to[row][lane] = 0; });
  }
  return active & enabled_ & (reads_zero_ ? ~u64{0} : valid);
}

Action decode_cross_lane(Instruction& instruction) {
  const std::string_view name = instruction.mnemonic;
  if (name.starts_with("v_permlane")) return decode_permlane(instruction, name);
  if (name == "ds_swizzle_b32" || (name.starts_with("ds_") && contains(name, "permute")))
    return decode_shuffle(instruction, name);
  if (Action action = decode_lane_access(instruction, name)) return action;
  return decode_register_move(instruction, name);
}

}  // namespace interpreter

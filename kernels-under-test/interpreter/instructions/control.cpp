// Branches, calls, barriers and the MODE register. Each of these ends a basic block.

#include "interpreter/instructions/decode.hpp"
#include "interpreter/instructions/operands.hpp"

namespace interpreter {
namespace {

using State = Wave::State;

/// Waits, hints and the control of caches. Here every instruction completes at once.
constexpr std::string_view kNothing[] = {"s_nop",           "v_nop",
                                         "s_wait",          "s_delay_alu",
                                         "s_clause",        "s_setprio",
                                         "s_wakeup",        "s_version",

                                         "s_incperflevel",  "s_decperflevel",
                                         "s_prefetch_",     "s_buffer_prefetch_",
                                         "s_inst_prefetch", "s_set_inst_prefetch",
                                         "s_icache_inv",    "s_dcache_",
                                         "s_gl1_inv",       "buffer_gl",
                                         "buffer_inv",      "buffer_wb",
                                         "global_inv",      "global_wb",
                                         "ds_nop",          "v_pipeflush",
                                         "s_singleuse"};

u64 branch_target(const Instruction& instruction) {
  return instruction.next + i64{4} * static_cast<i16>(instruction.word);
}

Action decode_branch(const Instruction& instruction, std::string_view name) {
  const u64 to = branch_target(instruction);
  if (name == "s_branch") return [to](Wave& wave) { wave.pc = to; };
  if (name.starts_with("s_cbranch_scc")) {
    return [to, when = name.ends_with('1')](Wave& wave) {
      if (wave.scc == when) wave.pc = to;
    };
  }
  if (name.starts_with("s_cbranch_vcc") || name.starts_with("s_cbranch_exec")) {
    return
        [to, mask = contains(name, "vcc") ? kVcc : kExec, when = name.ends_with("nz")](Wave& wave) {
          if ((wave.mask(mask) != 0) == when) wave.pc = to;
        };
  }
  return {};
}

Action decode_call(const Instruction& instruction, std::string_view name) {
  const u64 image = instruction.target.image, next = image + instruction.next;
  if (name == "s_getpc_b64")
    return [next, link = instruction.scalar(0)](Wave& wave) { wave.set_pair(link, next); };
  if (name == "s_call_b64") {
    return [next, link = instruction.scalar(0), to = branch_target(instruction)](Wave& wave) {
      wave.set_pair(link, next);
      wave.pc = to;
    };
  }
  if (name != "s_setpc_b64" && name != "s_swappc_b64") return {};
  const bool links = name == "s_swappc_b64";
  return [image, next, link = links ? instruction.scalar(0) : kNullRegister,
          to = Uniform(instruction.operand(links ? 1 : 0))](Wave& wave) {
    wave.pc = to(wave) - image;
    wave.set_pair(link, next);
  };
}

Action decode_wave_state(const Instruction& instruction, std::string_view name) {
  if (name == "s_endpgm") return [](Wave& wave) { wave.state = State::kEnded; };
  if (name.starts_with("s_sleep")) return [](Wave& wave) { wave.state = State::kSleeping; };
  if (name == "s_barrier")
    return [](Wave& wave) { wave.signalled = true, wave.state = State::kAtBarrier; };
  // gfx12 splits it in two. Its number -1 is the workgroup's.
  if (name == "s_barrier_signal" && instruction.operand(0).integer == -1)
    return [](Wave& wave) { wave.signalled = true; };
  if (name == "s_barrier_wait") return [](Wave& wave) { wave.state = State::kAtBarrier; };
  // The only message of a kernel that runs well frees its registers early.
  if (name == "s_sendmsg" && bits_of(instruction.word, 0, 8) == 3) return [](Wave&) {};
  if (name == "s_trap" && bits_of(instruction.word, 0, 8) == 3) return [](Wave&) {};  // debugtrap
  // A trap on gfx11 goes on to ask for the queue's doorbell.
  const bool rings = name == "s_sendmsg_rtn_b32" && bits_of(instruction.word, 0, 8) == 128;
  if (name == "s_trap" || name == "s_sethalt" || name == "s_sendmsg" || rings)
    return [](Wave&) { fault("the kernel trapped, as on abort() or an assert that fails"); };
  if (name == "s_code_end" || name == "v_illegal")
    return [](Wave&) { fault("the wave ran past the end of its code"); };
  return {};
}

void set_mode(Wave& wave, u32 mask, u32 bits) {
  wave.mode = (wave.mode & ~mask) | (bits & mask);
}

Action read_clock(int to, bool wide, u64 mask = ~u64{0}) {
  return [=](Wave& wave) {
    wave.s[to] = wave.clock & mask;
    if (wide) wave.s[to + 1] = wave.clock >> 32;
  };
}

Action decode_hardware_register(const Instruction& instruction, std::string_view name) {
  constexpr u32 kMode = 1, kMemoryBases = 15, kCycles = 29, kHighCycles = 30;
  const u32 id = bits_of(instruction.word, 0, 6), first = bits_of(instruction.word, 6, 5);
  const u32 mask = bits_of(~u64{0}, 0, bits_of(instruction.word, 11, 5) + 1);
  if (name.starts_with("s_setreg") && id == kMode) {
    return [=, value = Uniform(instruction.operand(1))](Wave& wave) {
      set_mode(wave, mask << first, value.word(wave) << first);
    };
  }
  // On gfx12 this one says which waits the hardware leaves to the code.
  constexpr u32 kScheduling = 26;
  if (name.starts_with("s_setreg") && id == kScheduling) return [](Wave&) {};
  if (name == "s_getreg_b32") {
    const int to = instruction.scalar(0);
    if (id == kMode) return [=](Wave& wave) { wave.s[to] = wave.mode >> first & mask; };
    if (id == kCycles) return read_clock(to, false, mask);
    if (id == kHighCycles) return [=](Wave& wave) { wave.s[to] = wave.clock >> 32; };
    constexpr u32 kBases = kSharedAperture >> 32 | kPrivateAperture >> 48;
    if (id == kMemoryBases) return [=](Wave& wave) { wave.s[to] = kBases >> first & mask; };
  }
  unsupported("hardware register " + std::to_string(id) + " in " + instruction.mnemonic);
}

Action decode_mode(const Instruction& instruction, std::string_view name) {
  const u32 immediate = instruction.word & 0xffff;
  if (name.starts_with("s_setreg") || name == "s_getreg_b32")
    return decode_hardware_register(instruction, name);
  constexpr u32 kRealTimeMessage = 131;
  if (name == "s_memtime" || name == "s_memrealtime" ||
      (name.starts_with("s_sendmsg_rtn") && bits_of(immediate, 0, 8) == kRealTimeMessage))
    return read_clock(instruction.scalar(0), instruction.operand(0).count == 2);
  if (name == "s_round_mode") return [=](Wave& wave) { set_mode(wave, 0xf, immediate); };
  if (name == "s_denorm_mode") return [=](Wave& wave) { set_mode(wave, 0xf0, immediate << 4); };
  if (name == "s_setvskip") {
    return [bits = Uniform(instruction.operand(0)),
            bit = Uniform(instruction.operand(1))](Wave& wave) {
      set_mode(wave, mode::kSkipsVector, -bits_of(bits.word(wave), bit.word(wave) & 31, 1));
    };
  }
  if (name == "s_set_gpr_idx_off")
    return [](Wave& wave) { set_mode(wave, mode::kIndexesRegisters, 0); };
  if (name == "s_set_gpr_idx_on") {
    return [offset = Uniform(instruction.operand(0)),
            operands = bits_of(immediate, 8, 4)](Wave& wave) {
      wave.mode |= mode::kIndexesRegisters;
      wave.s[kM0] = (wave.s[kM0] & ~0xf0ffU) | operands << 12 | (offset.word(wave) & 0xff);
    };
  }
  if (name == "s_set_gpr_idx_idx") {
    return [offset = Uniform(instruction.operand(0))](Wave& wave) {
      wave.s[kM0] = (wave.s[kM0] & ~0xffU) | (offset.word(wave) & 0xff);
    };
  }
  return {};
}

}  // namespace

bool does_nothing(std::string_view mnemonic) {
  return std::ranges::any_of(kNothing,
                             [&](std::string_view start) { return mnemonic.starts_with(start); });
}

Action decode_control(Instruction& instruction) {
  for (const auto part : {decode_branch, decode_call, decode_wave_state, decode_mode})
    if (Action action = part(instruction, instruction.mnemonic)) return action;
  return {};
}

}  // namespace interpreter

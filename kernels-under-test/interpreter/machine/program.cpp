#include "interpreter/machine/program.hpp"

#include <utility>

#include "interpreter/instructions/decode.hpp"
#include "interpreter/llvm/disassembler.hpp"
#include "interpreter/llvm/source_line.hpp"

namespace interpreter {
namespace {

/// After so many instructions another wave gets a turn, which this one may be waiting for.
constexpr u64 kTurn = 4096;

Target target_of(const CodeObject& object, const Descriptor& descriptor,
                 const Architecture& architecture) {
  const bool narrow = !architecture.is_cdna() && bits_of(descriptor.properties, 10, 1) != 0;
  const int granule = narrow || architecture.is_cdna() ? 8 : 4;
  return {.architecture = &architecture,
          .lanes = narrow ? 32 : 64,
          .vector_registers = static_cast<int>(bits_of(descriptor.resources1, 0, 6) + 1) * granule,
          .first_accumulator = static_cast<int>(bits_of(descriptor.resources3, 0, 6) + 1) * 4,
          .image = address_of(object.image())};
}

/// An instruction that cannot be run stops only the wave that reaches it.
Decoded stopping(const Stop& stop) {
  return {.action = [stop](Wave&) { throw Stop(stop); }, .ends_block = true};
}

Decoded decode_bytes(std::string_view code, const Disassembly& line, u64 pc, const Target& target) {
  if (code.size() < 4) fault("the wave runs outside its code object's instructions");
  const auto word = load<u32>(&code.front());
  if (line.size == 0) unsupported("the encoding " + hex(word) + ", which LLVM cannot decode");
  return decode(line.text, word, pc + line.size, target);
}

}  // namespace

Program::Program(const CodeObject& object, const Kernel& kernel, const Architecture& architecture)
    : object_(object),
      kernel_(kernel),
      target_(target_of(object, kernel.descriptor, architecture)) {}

/// Decodes one more instruction, and says whether the block goes on after it.
bool Program::append_instruction(Block& block) const {
  const u64 pc = block.end;
  const std::string_view code = object_.code_at(pc);
  const Disassembly line = disassemble(*target_.architecture, target_.lanes, code);
  Decoded decoded;
  try {
    decoded = decode_bytes(code, line, pc, target_);
  } catch (const Stop& stop) {
    decoded = stopping(stop);
  }
  block.end += line.size;
  for (const std::string_view half : halves_of(line.text))
    block.mnemonics.emplace_back(pc, mnemonic_of(half));
  const bool is_vector = line.size > 0 && !line.text.starts_with("s_");
  if (decoded.action) block.steps.push_back({std::move(decoded.action), pc, is_vector});
  return !decoded.ends_block;
}

Program::Block& Program::block_at(u64 pc) {
  if (const auto found = blocks_.find(pc); found != blocks_.end()) return found->second;
  Block block{.begin = pc, .end = pc};
  while (append_instruction(block)) continue;
  return blocks_[pc] = std::move(block);
}

inline void Program::run_block(const Block& block, Wave& wave) {
  const Step *step = block.steps.data(), *const end = step + block.steps.size();
  wave.pc = block.end;
  try {
    if ((wave.mode & mode::kSkipsVector) == 0) {
      for (; step != end; ++step) step->action(wave);
    } else {
      for (; step != end; ++step)
        if (!step->is_vector) step->action(wave);
    }
  } catch (...) {
    wave.pc = step->pc;
    for (const auto& [pc, mnemonic] : block.mnemonics)
      if (pc < wave.pc) counts_[mnemonic] += counting_;
    throw;
  }
}

void Program::run(Wave& wave) {
  const u64 end_of_turn = wave.clock + kTurn;
  for (Block* block = &block_at(wave.pc);;) {
    run_block(*block, wave);
    block->runs += counting_;
    wave.clock += block->mnemonics.size();
    if (wave.state != Wave::State::kRunning || wave.clock >= end_of_turn) return;
    Block*& next = wave.pc == block->end ? block->next : block->jump;
    if (next == nullptr || next->begin != wave.pc) next = &block_at(wave.pc);
    block = next;
  }
}

std::string Program::describe(u64 pc) const {
  std::string text = "kernel " + demangled(kernel_.metadata.name) + " at " + hex(pc);
  const Disassembly line = disassemble(*target_.architecture, target_.lanes, object_.code_at(pc));
  if (line.size > 0) text += " (" + line.text + ")";
  const std::string source = source_line(object_.file(), pc);
  return source.empty() ? text : text + ", " + source;
}

Program::Counts Program::take_counts() {
  for (auto& [begin, block] : blocks_) {
    if (block.runs == 0) continue;
    for (const auto& [pc, mnemonic] : block.mnemonics) counts_[mnemonic] += block.runs;
    block.runs = 0;
  }
  std::erase_if(counts_, [](const auto& entry) { return entry.second == 0; });
  return std::exchange(counts_, {});
}

std::set<std::string> Program::find_unsupported() const {
  std::set<std::string> reasons;
  for (const Extent& section : object_.code_sections()) {
    for (u64 pc = section.offset; pc + 4 <= section.offset + section.size;) {
      const std::string_view code = object_.code_at(pc);
      // Zeros pad the space between functions.
      if (load<u32>(&code.front()) == 0) {
        pc += 4;
        continue;
      }
      const Disassembly line = disassemble(*target_.architecture, target_.lanes, code);
      try {
        decode_bytes(code, line, pc, target_);
      } catch (const Stop& stop) {
        reasons.insert(stop.what());
      }
      pc += line.size > 0 ? line.size : 4;
    }
  }
  return reasons;
}

}  // namespace interpreter

// A kernel's code, decoded a basic block at a time when a wave first reaches it.
#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "interpreter/machine/wave.hpp"
#include "interpreter/object/code_object.hpp"

namespace interpreter {

class Program {
 public:
  using Counts = std::map<std::string, u64>;

  Program(const CodeObject& object, const Kernel& kernel, const Architecture& architecture);

  const Kernel& kernel() const { return kernel_; }
  const Target& target() const { return target_; }

  /// Runs the wave until it stops running, or for a few thousand instructions. If an instruction
  /// throws, `wave.pc` is left at it.
  void run(Wave& wave);

  /// Such as "kernel gemm at 0x1a40 (ds_read_b32 v1, v0), gemm.hip:12".
  std::string describe(u64 pc) const;

  /// While this is off, what runs is left out of the counts.
  void set_counting(bool on) { counting_ = on ? 1 : 0; }
  bool is_counting() const { return counting_ != 0; }
  /// How often each mnemonic was executed since the last call.
  Counts take_counts();

  /// Why the instructions of the whole code object that cannot be run are so.
  std::set<std::string> find_unsupported() const;

 private:
  struct Step {
    Action action;
    u64 pc;
    bool is_vector;
  };
  struct Block {
    u64 begin = 0, end = 0, runs = 0;
    /// Instructions that do nothing here, such as waits, have a mnemonic and no step.
    std::vector<Step> steps;
    std::vector<std::pair<u64, std::string>> mnemonics;
    /// The block at `end`, and the last other one that followed.
    Block *next = nullptr, *jump = nullptr;
  };

  Block& block_at(u64 pc);
  bool append_instruction(Block& block) const;
  void run_block(const Block& block, Wave& wave);

  const CodeObject& object_;
  const Kernel& kernel_;
  Target target_;
  std::unordered_map<u64, Block> blocks_;
  u64 counting_ = 1;
  /// Of the blocks that were left part of the way through.
  Counts counts_;
};

}  // namespace interpreter

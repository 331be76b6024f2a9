#include "references/ops/fast/instruction_set.hpp"

#include <hwy/targets.h>

namespace qc {
namespace {

InstructionSet::Width width_of(std::int64_t target) {
  using enum InstructionSet::Width;
  // Highway numbers its targets from the best down, and x86's first.
  if (target <= HWY_AVX3) return kAvx512;
  return target == HWY_AVX2 ? kAvx2 : kBaseline;
}

InstructionSet in_use = instruction_sets().front();

}  // namespace

const std::vector<InstructionSet>& instruction_sets() {
  static const std::vector<InstructionSet> sets = [] {
    std::vector<InstructionSet> found;
    for (const std::int64_t target : hwy::SupportedAndGeneratedTargets())
      found.push_back({target, hwy::TargetName(target), width_of(target)});
    return found;
  }();
  return sets;
}

const InstructionSet& instruction_set() {
  return in_use;
}

void use_instruction_set(const InstructionSet& chosen) {
  hwy::SetSupportedTargetsForTest(chosen.target);
  in_use = chosen;
}

}  // namespace qc

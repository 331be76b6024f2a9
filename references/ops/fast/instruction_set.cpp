#include "references/ops/fast/instruction_set.hpp"

namespace qc {
namespace {

InstructionSet best_instruction_set() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return InstructionSet::kAvx2;
#endif
  return InstructionSet::kBaseline;
}

InstructionSet in_use = best_instruction_set();

}  // namespace

InstructionSet instruction_set() {
  return in_use;
}

void use_instruction_set(InstructionSet chosen) {
  in_use = chosen;
}

}  // namespace qc

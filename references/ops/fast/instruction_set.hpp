// One binary serves every x86-64 processor: it picks its vector instructions when it starts.
#pragma once

namespace qc {

enum class InstructionSet {
  kBaseline,
  /// With FMA.
  kAvx2,
};

/// The best that this processor has, unless another was chosen.
InstructionSet instruction_set();
/// For comparing them. The processor must have it, and no reference may be running.
void use_instruction_set(InstructionSet chosen);

#ifdef __x86_64__
template <class Body>
[[gnu::target("avx2,fma"), gnu::flatten]] void compiled_for_avx2(const Body& body) {
  body();
}
#endif

template <class Body>
[[gnu::flatten]] void compiled_for_baseline(const Body& body) {
  body();
}

/// Runs `body`, which is compiled once for each instruction set, with all that can be inlined.
template <class Body>
void vectorized(const Body& body) {
#ifdef __x86_64__
  if (instruction_set() == InstructionSet::kAvx2) {
    compiled_for_avx2(body);
    return;
  }
#endif
  compiled_for_baseline(body);
}

}  // namespace qc

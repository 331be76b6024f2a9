// One binary serves every processor of its architecture. Highway picks the vector instructions when
// the program starts: for the loops that are written with it, and for those in vectorized().
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace qc {

/// One of Highway's targets.
struct InstructionSet {
  enum class Width { kBaseline, kAvx2, kAvx512 };

  std::int64_t target;
  std::string_view name;
  /// What vectorized() uses beside it.
  Width width;
};

/// Those that this processor has, the best first.
const std::vector<InstructionSet>& instruction_sets();
/// The best, unless another was chosen.
const InstructionSet& instruction_set();
/// For comparing them. No reference may be running.
void use_instruction_set(const InstructionSet& chosen);

#ifdef __x86_64__
template <class Body>
[[gnu::target("avx512f,avx512vl,avx512dq,avx512bw,fma"),
  gnu::flatten]] void compiled_for_avx512(const Body& body) {
  body();
}

template <class Body>
[[gnu::target("avx2,fma"), gnu::flatten]] void compiled_for_avx2(const Body& body) {
  body();
}
#endif

template <class Body>
[[gnu::flatten]] void compiled_for_baseline(const Body& body) {
  body();
}

/// Runs `body`, which the compiler vectorizes once for each width, with all that can be inlined.
/// So a rule of the bound is written once, for one number, and serves whole vectors too.
template <class Body>
void vectorized(const Body& body) {
#ifdef __x86_64__
  switch (instruction_set().width) {
    case InstructionSet::Width::kAvx512: return compiled_for_avx512(body);
    case InstructionSet::Width::kAvx2: return compiled_for_avx2(body);
    case InstructionSet::Width::kBaseline: break;
  }
#endif
  compiled_for_baseline(body);
}

}  // namespace qc

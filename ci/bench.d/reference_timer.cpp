// Times the reference from within a process, for reference.py. It takes a checkpoint, and answers
// each line "values FILE" or "PRESET FILE" with seconds, and "peak -" with operations a second.
// With a second argument, the seconds are processor time.

#include <chrono>
#include <ctime>
#include <exception>
#include <iostream>
#include <string>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "references/base/parallel.hpp"
#include "references/formats/safetensors.hpp"
#include "references/model/moe_layer.hpp"
#include "references/ops/fast/instruction_set.hpp"
#include "references/ops/moe.hpp"

namespace qc {
namespace {

bool counts_processor_time = false;

double now() {
  if (counts_processor_time) return static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

template <class Work>
double seconds_for(const Work& work) {
  const double start = now();
  work();
  return now() - start;
}

constexpr Index kSteps = 20'000'000;
constexpr Index kSums = 12;

#ifdef __x86_64__
[[gnu::target("avx2,fma")]] void multiply_and_add(Index /*thread*/, Range /*cols*/) {
  __m256d factor = _mm256_setzero_pd();
  __m256d sums[kSums] = {};
  asm volatile("" : "+x"(factor));
  for (Index step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (__m256d& sum : sums) {
      __m256d next = _mm256_fmadd_pd(factor, factor, sum);
      asm volatile("" : "+x"(next));
      sum = next;
    }
  }
}
#endif

/// Multiply-adds on registers alone, on every thread: no float64 product with AVX2 is faster.
double peak_operations_a_second() {
#ifdef __x86_64__
  if (instruction_set() == InstructionSet::kAvx2) {
    const WorkGrid work{.items = usable_cores(), .cost = usable_cores() * kSteps * kSums * 4};
    return 2 * static_cast<double>(work.cost) /
           seconds_for([&] { in_parallel(work, multiply_and_add); });
  }
#endif
  return 0;
}

double answer(const MoeLayer& layer, const std::string& request, const std::string& file) {
  if (request == "peak") return peak_operations_a_second();
  const TensorMap inputs = read_safetensors(file);
  const Grid<double> x = inputs.at("hidden_states").to_grid();
  Routing routing{{x.rows(), layer.top_k()}, inputs.at("topk_weights").to_grid()};
  for (Index slot = 0; Index& expert : routing.experts.cells())
    expert = static_cast<Index>(inputs.at("topk_ids").at(slot++));
  if (request == "values") return seconds_for([&] { moe_values(layer.experts(), x, routing); });
  return seconds_for([&] {
    MoeReference(layer.dtype(), numerics_named(request)).forward(layer.experts(), x, routing);
  });
}

}  // namespace
}  // namespace qc

int main(int count, char** arguments) try {
  const qc::Checkpoint checkpoint(count > 1 ? arguments[1] : "");
  qc::counts_processor_time = count > 2;
  const qc::MoeLayer layer(checkpoint, 0);
  // Reading a line flushes the last answer.
  for (std::string request, file; std::cin >> request && std::getline(std::cin >> std::ws, file);)
    std::cout << qc::answer(layer, request, file) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}

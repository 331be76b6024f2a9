// Times the reference from within a process, for reference.py. It takes a checkpoint, and answers
// each line "values FILE" or "PRESET FILE" with seconds, and "peak -" with operations a second.
// With a second argument, the seconds are processor time.

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <ctime>
#include <exception>
#include <iostream>
#include <numeric>
#include <stdexcept>
#include <string>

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

/// kSums chains of multiply-adds, which the compiler keeps in vector registers.
template <std::size_t kSums>
void multiply_and_add(Index thread, Range /*cols*/) {
  std::array<double, kSums> sums{};
  std::iota(sums.begin(), sums.end(), static_cast<double>(thread));
  vectorized([&result = sums] {
    std::array<double, kSums> held = result;
    for (Index step = 0; step < kSteps; ++step) {
#pragma GCC unroll 96
      for (std::size_t i = 0; i < kSums; ++i) held[i] = std::fma(held[i], 0.5, 1.0);
    }
    result = held;
  });
  if (std::ranges::max(sums) != 2) throw std::logic_error("the sums did not converge");
}

/// Multiply-adds on twelve registers alone, on every thread: no float64 product is faster.
double peak_operations_a_second() {
  const bool widest = instruction_set().width == InstructionSet::Width::kAvx512;
  const WorkGrid work{.items = usable_cores(),
                      .cost = usable_cores() * kSteps * (widest ? 96 : 48)};
  return 2 * static_cast<double>(work.cost) / seconds_for([&] {
           in_parallel(work, widest ? multiply_and_add<96> : multiply_and_add<48>);
         });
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

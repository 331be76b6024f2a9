// How the references' work is spread over threads.

#include <atomic>
#include <stdexcept>

#include "generators/cases/moe/data.hpp"
#include "references/ops/moe.hpp"
#include "suites/selftest/unit/reference_support.hpp"

namespace qc {
namespace {

TEST_F(Reference, GivesTheSameBitsOnAnyNumberOfThreads) {
  const MoeCase moe_case{.scheme = int4(),
                         .experts = 3,
                         .top_k = 2,
                         .hidden = 608,
                         .intermediate = 416,
                         .tokens = 110};
  const std::vector<Expert> experts = as_experts(make_experts(moe_case));
  const auto [hidden_states, routing] = make_tokens(moe_case);
  const Grid<double> x = hidden_states.to_grid();
  std::vector<std::vector<double>> results;
  for (const Index threads : {1, 2, 7}) {
    set_reference_threads(threads);
    std::vector<double>& numbers = results.emplace_back();
    const Grid<double> values = moe_values(experts, x, routing);
    const Estimates bounded =
        MoeReference(DType::kF16, numerics_named("offset-form")).forward(experts, x, routing);
    for (std::size_t i = 0; const Estimate& cell : bounded.cells()) {
      ASSERT_NEAR(values.cells()[i], cell.value, 1e-12);
      numbers.insert(numbers.end(), {values.cells()[i++], cell.value, cell.worst, cell.variance});
    }
    EXPECT_TRUE(numbers == results.front()) << threads << " threads";
  }
}

TEST_F(Reference, StartsThreadsOnlyForWorkThatRepaysThem) {
  set_reference_threads(4);
  const auto parts_of = [](Index cost) {
    std::atomic<Index> parts = 0;
    in_parallel({.cols = 64, .cost = cost}, [&](Index, Range) { ++parts; });
    return parts.load();
  };
  EXPECT_EQ(parts_of(1'000'000), 1);
  EXPECT_GE(parts_of(1'000'000'000), 4);
  in_parallel({}, [&](Index, Range) { EXPECT_EQ(parts_of(1'000'000'000), 1); });
}

TEST_F(Reference, ThrowsWhatTheFirstTaskToFailThrew) {
  set_reference_threads(4);
  try {
    in_parallel({.items = 50, .cost = 1'000'000'000}, [](Index item, Range) {
      if (item >= 7) throw std::runtime_error(std::to_string(item));
    });
    FAIL();
  } catch (const std::runtime_error& error) {
    EXPECT_STREQ(error.what(), "7");
  }
}

}  // namespace
}  // namespace qc

#include <algorithm>
#include <set>

#include <gtest/gtest.h>

#include "generators/cases/moe/data.hpp"
#include "generators/layouts/encoder.hpp"

namespace qc {
namespace {

MoeCase case_with(MoeData data) {
  MoeCase moe_case{.scheme = encoder_of("compressed-tensors-int4").schemes.back(),
                   .experts = 3,
                   .top_k = 2,
                   .hidden = 64,
                   .intermediate = 32,
                   .tokens = 5,
                   .data = data,
                   .seed = 11};
  if (moe_case.is_probe()) moe_case.tokens = moe_case.tokens_to_cover();
  return moe_case;
}

Estimates expected_output(const MoeCase& moe_case, const std::vector<Expert>& experts) {
  const RoutedTokens tokens = make_tokens(moe_case);
  return MoeReference(moe_case.dtype, {})
      .forward(experts, tokens.hidden_states.to_grid(), tokens.routing);
}

TEST(MoeData, AProbeVisitsEveryInputOfEveryExpertUnderBothSigns) {
  const MoeCase moe_case = case_with(MoeData::kGateProbe);
  const RoutedTokens tokens = make_tokens(moe_case);
  const Grid<double> x = tokens.hidden_states.to_grid();
  std::set<std::tuple<Index, Index, bool>> visited;
  for (Index token = 0; token < x.rows(); ++token) {
    ASSERT_EQ(std::ranges::count(x.row(token), 0.0), x.cols() - 1);
    const auto hot = std::ranges::find_if(x.row(token), [](double value) { return value != 0; });
    for (const Index expert : tokens.routing.experts.row(token)) {
      visited.emplace(expert, hot - x.row(token).begin(), *hot > 0);
    }
  }
  EXPECT_EQ(std::ssize(visited), moe_case.experts * moe_case.hidden * 2);
}

TEST(MoeData, OneGateWeightMovesOneOutputOfAProbeToken) {
  const MoeCase moe_case = case_with(MoeData::kGateProbe);
  std::vector<QuantizedExpert> logical = make_experts(moe_case);
  const Grid<double> before = values_of(expected_output(moe_case, as_experts(logical)));
  auto changed = std::make_shared<QuantizedMatrix>(*logical[0].gate);
  changed->levels.set(7, 9, changed->levels(7, 9) + 1);
  logical[0].gate = changed;
  const Grid<double> after = values_of(expected_output(moe_case, as_experts(logical)));

  Index moved = 0;
  for (std::size_t i = 0; i < before.cells().size(); ++i)
    moved += before.cells()[i] != after.cells()[i] ? 1 : 0;
  EXPECT_EQ(moved, 2);  // Under each sign.
}

TEST(MoeData, RoutingsLeaveTheExpertsEmptyThatTheyShould) {
  const auto experts_used = [](RoutingKind kind) {
    const Routing routing = make_routing(kind, 50, 6, 2, Random(3));
    for (Index token = 0; token < 50; ++token)
      EXPECT_NE(routing.experts(token, 0), routing.experts(token, 1));
    return std::set(routing.experts.cells().begin(), routing.experts.cells().end()).size();
  };
  EXPECT_EQ(experts_used(RoutingKind::kRandom), 6U);
  EXPECT_EQ(experts_used(RoutingKind::kSomeEmpty), 4U);
  EXPECT_EQ(experts_used(RoutingKind::kSameExperts), 2U);
}

}  // namespace
}  // namespace qc

#include <gtest/gtest.h>

#include "suites/moe/properties.hpp"

namespace qc {
namespace {

MoeSupport split_with(const Settings& more) {
  Settings settings = more;
  settings.insert({{"moe.tp", "1 2"}, {"moe.ep", "1 2"}});
  return moe_support(Declaration({"moe.load"}, settings));
}

Index cases_where(const MoeSupport& support, bool (*holds)(const MoeCase&)) {
  const auto space = declared_moe_cases({support}, Tier::kQuick, {.more_edges = sharding_edges});
  Index count = 0;
  for (Index index = 0; index < 100; ++index)
    count += holds(MoeCase::from(generate_case(*space, 1, index))) ? 1 : 0;
  return count;
}

TEST(MoeSpace, CombinesTpWithEpUnlessThatIsDeclined) {
  const auto both = [](const MoeCase& c) { return c.parallelism.ranks() == 4; };
  const auto one = [](const MoeCase& c) { return c.parallelism.ranks() == 2; };
  EXPECT_GT(cases_where(split_with({}), both), 0);
  EXPECT_EQ(cases_where(split_with({{"moe.tp_with_ep", "no"}}), both), 0);
  EXPECT_GE(cases_where(split_with({{"moe.tp_with_ep", "no"}}), one), 50);
}

TEST(MoeSpace, LeavesExpertsOverUnlessTheSplitMustBeEven) {
  const auto uneven = [](const MoeCase& c) { return c.experts % c.parallelism.ep != 0; };
  EXPECT_GE(cases_where(split_with({}), uneven), 25);
  EXPECT_EQ(cases_where(split_with({{"moe.ep_split", "even"}}), uneven), 0);
}

TEST(MoeSpace, RejectsASplitThatCannotBeMeant) {
  EXPECT_THROW(split_with({{"moe.ep_split", "odd"}}), InputError);
  EXPECT_THROW(split_with({{"moe.tp_with_ep", "no"}, {"moe.tp", "2"}}).validate(), InputError);
}

TEST(MoeSpace, SendsOnlyTheExtrasThatAreDeclaredAndPossible) {
  EXPECT_TRUE(extra_edges(split_with({})).empty());
  // The default layout has no partial groups.
  const auto edges = extra_edges(split_with({{"moe.features", "gelu partial-group"}}));
  ASSERT_EQ(edges.size(), 1U);
  EXPECT_EQ(edges.front().name, "gelu");
}

}  // namespace
}  // namespace qc

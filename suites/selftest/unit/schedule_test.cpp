#include "suites/harness/run/jobs/schedule.hpp"

#include <optional>
#include <vector>

#include <gmock/gmock.h>

namespace qc {
namespace {

using testing::ElementsAre;
using testing::Pair;

CaseOutcome failing(Index index) {
  return {.finding = Finding{"test.one", {{"index", index}}, "", {FailureKind::kError, "", ""}}};
}

std::vector<Index> all_handed_out(Schedule& schedule) {
  std::vector<Index> indices;
  while (const std::optional<Task> task = schedule.next()) indices.push_back(task->index);
  return indices;
}

TEST(Schedule, CountsInOrderWhateverComesBackFirst) {
  RunReport report{.properties = {{.id = "test.one", .planned = 9}}};
  Schedule schedule(report, false);
  ASSERT_EQ(all_handed_out(schedule).size(), 9U);
  for (Index index = 8; index >= 0; --index)
    schedule.record(0, index, index == 0 || index == 7 ? CaseOutcome{} : failing(index));

  EXPECT_THAT(all_handed_out(schedule), ElementsAre(1));
  EXPECT_FALSE(schedule.conclude(0));
  schedule.record(0, *failing(-1).finding);
  ASSERT_TRUE(schedule.conclude(0));
  const PropertyResult& result = report.properties[0];
  EXPECT_EQ(result.findings.at(0).params.integer("index"), -1);
  EXPECT_EQ(result.passed, 1);
  EXPECT_EQ(result.failed, 5);
  EXPECT_THAT(result.skips, ElementsAre(Pair(kAlreadyFailed, 3)));
}

TEST(Schedule, AbandoningKeepsAFailureThatCameBackEarly) {
  RunReport report{.properties = {{.id = "test.one", .planned = 3}}};
  Schedule schedule(report, false);
  all_handed_out(schedule);
  schedule.record(0, 2, failing(2));
  schedule.abandon("stopped");
  ASSERT_TRUE(schedule.conclude(0));
  EXPECT_EQ(report.properties[0].findings.size(), 1U);
  EXPECT_THAT(report.properties[0].skips, ElementsAre(Pair("stopped", 2)));
}

TEST(Schedule, WithNoEndPropertiesTakeTurnsByTheirSizes) {
  RunReport report{
      .properties = {{.id = "a", .planned = 1}, {.id = "b"}, {.id = "c", .planned = 3}}};
  Schedule schedule(report, true);
  std::vector<Index> cases(3);
  for (int turn = 0; turn < 40; ++turn) ++cases.at(schedule.next()->property);
  EXPECT_THAT(cases, ElementsAre(10, 0, 30));
}

}  // namespace
}  // namespace qc

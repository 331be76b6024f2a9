#include <algorithm>
#include <cmath>

#include <gmock/gmock.h>

#include "suites/harness/diagnosis/diagnoser.hpp"

namespace qc {
namespace {

using testing::HasSubstr;

const Labels kLabels{"y", "token", "channel"};
const Cause kCause{MistakeKind::kRouting, "the mistake"};

/// Values that all differ, each allowed to be a quarter off.
Estimates ramp(Index rows, Index cols, double first = 10) {
  Estimates values(rows, cols);
  for (Estimate& cell : values.cells()) cell = {first++, 0.25, 1};
  return values;
}

/// ramp(), with the values of ramp(..., 1000) in some elements.
Grid<double> spoiled(Index rows, Index cols, const Diagnoser::Cells& is_wrong) {
  Grid<double> values = values_of(ramp(rows, cols));
  for (Index i = 0; double& value : values.cells()) {
    if (is_wrong(i / cols, i % cols)) value += 990;
    ++i;
  }
  return values;
}

std::string where(const Diagnoser::Cells& is_wrong, const Hypotheses& hypotheses = {}) {
  return diagnose(spoiled(37, 70, is_wrong), ramp(37, 70), kLabels, hypotheses).where;
}

std::string cause_of(const Grid<double>& actual, const Estimates& mistaken) {
  const Diagnosis found =
      diagnose(actual, ramp(actual.rows(), actual.cols()), kLabels,
               [&](Diagnoser& diagnoser) { diagnoser.consider(kCause, [&] { return mistaken; }); });
  return found.cause ? found.cause->words : "";
}

TEST(Places, FindsTailsAndPeriods) {
  EXPECT_EQ(where([](Index, Index col) { return col >= 64; }),
            "only in the tail of the channels, past the last multiple of 64");
  EXPECT_EQ(where([](Index row, Index col) { return row >= 34 && col % 8 == 7; }),
            "only in the last 3 tokens, and every 8th channel, from 7");
}

TEST(Places, PrefersTheSmallestPartThatHoldsAllThatIsWrong) {
  const Hypotheses experts = [](Diagnoser& diagnoser) {
    diagnoser.places().name_rows("too many", [](Index row) { return row % 5 == 0 || row == 1; });
    diagnoser.places().name_rows("expert 5", [](Index row) { return row % 5 == 0; });
    diagnoser.places().name_rows("too few", [](Index row) { return row % 10 == 0; });
  };
  EXPECT_EQ(where([](Index row, Index) { return row % 5 == 0; }, experts), "only in expert 5");
}

TEST(Places, SeesNoPatternInScatteredErrors) {
  EXPECT_EQ(where([](Index row, Index col) {
              return (row == 3 && col == 5) || (row == 21 && col == 41);
            }),
            "");
  EXPECT_EQ(where([](Index, Index) { return true; }), "");
}

TEST(Diagnoser, NamesAMistakeOnlyIfItGivesEveryWrongElement) {
  Grid<double> actual = values_of(ramp(4, 8, 1000));
  EXPECT_EQ(cause_of(actual, ramp(4, 8, 1000)), "the mistake");
  actual(2, 2) += 1;
  EXPECT_EQ(cause_of(actual, ramp(4, 8, 1000)), "");
}

TEST(Diagnoser, NamesAMistakeInPartOnlyIfManyElementsShowIt) {
  const auto in_first_row = [](Index cols) {
    return spoiled(4, 8, [=](Index row, Index col) { return row == 0 && col < cols; });
  };
  EXPECT_EQ(cause_of(in_first_row(8), ramp(4, 8, 1000)), "in part of the output, the mistake");
  EXPECT_EQ(cause_of(in_first_row(2), ramp(4, 8, 1000)), "");
}

TEST(Diagnoser, AChangeThatOnlyBringsAnErrorWithinBoundsIsNoCause) {
  Grid<double> actual = values_of(ramp(4, 8));
  actual(1, 1) += 0.3;
  EXPECT_EQ(cause_of(actual, ramp(4, 8, 10.1)), "");
}

TEST(Diagnoser, ZerosProveNoMistake) {
  EXPECT_EQ(cause_of(Grid<double>(4, 8), Estimates(4, 8)), "");
}

TEST(Diagnoser, FindsAConstantFactorAndATranspositionUnasked) {
  EXPECT_THAT(cause_of(values_of(scaled(ramp(4, 8), 1.5)), {}), HasSubstr("1.5 times"));
  Grid<double> transposed(2, 3);
  std::ranges::copy(std::vector{10, 13, 11, 14, 12, 15}, transposed.cells().begin());
  EXPECT_THAT(cause_of(transposed, {}), HasSubstr("column by column"));
}

TEST(Diagnoser, TriesNothingOnceItsTimeIsUp) {
  const Grid<double> actual(1, 1);
  const Estimates expected = ramp(1, 1);
  Diagnoser diagnoser(actual, expected, kLabels, {}, std::chrono::seconds(0));
  diagnoser.consider(kCause, [&] {
    ADD_FAILURE();
    return ramp(1, 1);
  });
  EXPECT_FALSE(diagnoser.diagnosis().cause);
}

TEST(ErrorMap, HoldsTheWorstRatioOfEachCell) {
  const Estimates expected = ramp(3, 130);
  Grid<double> actual = values_of(expected);
  actual(1, 3) += 1;
  actual(1, 5) += 0.5;
  actual(2, 129) = NAN;
  const ErrorMap map = Comparison(actual, expected).error_map(kLabels);
  EXPECT_EQ(map.col.step, 3);
  ASSERT_EQ(map.ratios.cols(), 44);
  EXPECT_EQ(map.ratios(0, 1), 0);
  EXPECT_EQ(map.ratios(1, 1), 4);
  EXPECT_EQ(map.ratios(2, 43), INFINITY);
}

}  // namespace
}  // namespace qc

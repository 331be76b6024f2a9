#include "suites/harness/check/judge.hpp"

#include <cmath>

#include <gmock/gmock.h>

namespace qc {
namespace {

using testing::HasSubstr;

/// Ones, each allowed to be a quarter off.
Estimates ones(Index rows, Index cols) {
  return {rows, cols, Estimate{1, 0.25, 1}};
}

bool passes(double actual, Estimate expected) {
  return Comparison(Grid<double>(1, 1, actual), Estimates(1, 1, expected)).passed();
}

TEST(Judge, AllowsTheBoundAndNoMore) {
  EXPECT_TRUE(passes(1.25, {1, 0.25, 1}));
  EXPECT_FALSE(passes(std::nextafter(1.25, 2), {1, 0.25, 1}));
  EXPECT_FALSE(passes(0.74, {1, 0.25, 1}));
}

TEST(Judge, TakesSixDeviationsWhereTheWorstCaseIsLarger) {
  EXPECT_TRUE(passes(1.059, {1, 0.25, 1e-4}));
  EXPECT_FALSE(passes(1.061, {1, 0.25, 1e-4}));
}

TEST(Judge, AnExactZeroMustBeZero) {
  EXPECT_TRUE(passes(-0.0, {}));
  EXPECT_FALSE(passes(1e-30, {}));
}

TEST(Judge, NothingThatIsNotFinitePasses) {
  EXPECT_FALSE(passes(NAN, {1, 1e300, 1e300}));
  EXPECT_FALSE(passes(INFINITY, {1, 1e300, 1e300}));
}

TEST(Judge, SeesWhenZerosWouldPass) {
  const Grid<double> actual(1, 2, 1);
  Estimates expected(1, 2, Estimate{1, 2, 4});
  EXPECT_TRUE(Comparison(actual, expected).zeros_would_pass());
  expected(0, 1).worst = 0.5;
  EXPECT_FALSE(Comparison(actual, expected).zeros_would_pass());
}

TEST(Judge, SaysWhereTheWrongElementsLie) {
  Grid<double> actual(3, 10, 1);
  for (Index row = 0; row < 3; ++row) actual(row, 8) = actual(row, 9) = 2;
  actual(1, 9) = -5;
  const Estimates expected = ones(3, 10);
  const std::string text = Comparison(actual, expected).describe({"y", "token", "channel"});

  EXPECT_THAT(
      text,
      HasSubstr("6 of 30 elements of y are wrong, in every token and channels 8-9 (2 of 10)"));
  EXPECT_THAT(text, HasSubstr("first: token 0, channel 8: expected 1, got 2, allowed 0.25"));
  EXPECT_THAT(text, HasSubstr("worst: token 1, channel 9: expected 1, got -5"));
}

}  // namespace
}  // namespace qc

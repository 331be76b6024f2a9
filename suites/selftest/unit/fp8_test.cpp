#include <algorithm>

#include <gtest/gtest.h>

#include "generators/cases/linear/shuffles.hpp"
#include "generators/cases/moe/checkpoint.hpp"
#include "generators/cases/moe/fp8_space.hpp"
#include "suites/common/fp8_support.hpp"
#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/run/runner.hpp"
#include "suites/moe/properties.hpp"

namespace qc {
namespace {

Estimates row_of(std::initializer_list<Estimate> cells) {
  Estimates row(1, std::ssize(cells));
  std::ranges::copy(cells, row.cells().begin());
  return row;
}

std::pair<double, double> ends_of(const Estimate& estimate) {
  return {estimate.value - estimate.bound(), estimate.value + estimate.bound()};
}

TEST(Quantizer, AnExactTieGoesToTheEvenCodeOnlyUnderAPowerOfTwo) {
  const Estimates values = row_of({{448}, {17}});
  const Grid<double> scale(1, 1, 1);
  EXPECT_EQ(ends_of(Quantizer{kE4m3fn, ScaleRule::kPowerOfTwo}.codes(values, scale)(0, 1)),
            std::pair(16.0, 16.0));
  EXPECT_EQ(ends_of(Quantizer{kE4m3fn}.codes(values, scale)(0, 1)), std::pair(16.0, 18.0));
}

TEST(Quantizer, EachMxRuleDoublesTheScaleAtItsOwnPoint) {
  const auto scale = [](ScaleRule rule, double amax) {
    return Quantizer{kE2m1fn, rule}.scales(row_of({{amax}}))(0, 0).value;
  };
  EXPECT_EQ(scale(ScaleRule::kMxEven, 6.99), 1);
  EXPECT_EQ(scale(ScaleRule::kMxEven, 7), 2);
  EXPECT_EQ(scale(ScaleRule::kMxFloor, 7.99), 1);
  EXPECT_EQ(scale(ScaleRule::kPowerOfTwo, 5.99), 1);
  EXPECT_EQ(scale(ScaleRule::kPowerOfTwo, 6.01), 2);
}

TEST(Quantizer, AnUncertainAmaxSpansBothScales) {
  const Estimates outcomes =
      Quantizer{kE2m1fn, ScaleRule::kMxEven}.round_trip(row_of({{7, 0.01, 1}, {1.4}, {4}}));
  EXPECT_EQ(ends_of(outcomes(0, 0)), std::pair(6.0, 8.0));
  EXPECT_EQ(ends_of(outcomes(0, 1)), std::pair(1.0, 1.5));
  EXPECT_EQ(ends_of(outcomes(0, 2)), std::pair(4.0, 4.0));
}

/// Whether rows that are quantized in `dtype`, as eager PyTorch does, lie within the bounds.
bool covers_eager_arithmetic(const Quantizer& quantizer, DType dtype) {
  Random random(3);
  Grid<double> values(64, 256);
  for (double& value : values.cells()) value = round_to(dtype, random.normal());
  Grid<double> actual = values;
  for (Index row = 0; row < values.rows(); ++row) {
    const auto [least, largest] = std::ranges::minmax(values.row(row));
    const double scale = round_to(dtype, std::max(-least, largest) / quantizer.max);
    for (double& value : actual.row(row)) {
      const double quotient = round_to(dtype, value * round_to(dtype, 1 / scale));
      value = scale * quantizer.element.round(std::clamp(quotient, -quantizer.max, quantizer.max));
    }
  }
  return Comparison(actual, quantizer.round_trip(exactly(values))).passed();
}

TEST(Quantizer, ArithmeticInTheInputsTypeMustBeDeclared) {
  for (const DType dtype : {DType::kF16, DType::kBF16}) {
    for (const Minifloat& element : {kSymmetricInt8, kE4m3fn}) {
      Quantizer quantizer{element};
      EXPECT_FALSE(covers_eager_arithmetic(quantizer, dtype));
      quantizer.arithmetic = Rounding(dtype);
      EXPECT_TRUE(covers_eager_arithmetic(quantizer, dtype));
    }
  }
}

Index checksum(const Tensor& bytes) {
  Index sum = 0;
  for (Index i = 0; i < bytes.size(); ++i)
    sum = (sum * 31 + static_cast<Index>(bytes.at(i))) % 1'000'000'007;
  return sum;
}

// The checksums are of what shuffle_weight and shuffle_scale give in ROCm/aiter at e4048607.
TEST(Shuffles, AreAiters) {
  const auto ramp = [](const Shape& shape) {
    return Tensor::generate(DType::kU8, shape,
                            [](Index i) { return static_cast<double>(i % 251); });
  };
  const Tensor weights = ramp({2, 32, 96});
  EXPECT_EQ(checksum(shuffled_weights(weights)), 179508688);
  EXPECT_EQ(unshuffled_weights(shuffled_weights(weights)), weights);
  EXPECT_EQ(checksum(unshuffled_scales(ramp(padded_scales_shape(300, 9)), 300, 9)), 725276459);
}

TEST(QuantizedMoeData, AOneHotTokenOnATieKeepsItsValueAndGetsOneCode) {
  const Quantizer quantizer{kE4m3fn, ScaleRule::kStatic};
  // Halfway between the codes 320 and 352.
  const Tensor on_a_tie =
      Tensor::generate(DType::kBF16, {1, 2}, [](Index i) { return i == 0 ? 336 : 0; });
  const Estimates outcome =
      quantizer.round_trip(exactly(without_ties(on_a_tie, quantizer).to_grid()));
  EXPECT_EQ(ends_of(outcome(0, 0)), std::pair(320.0, 320.0));
  EXPECT_TRUE(outcome(0, 1).is_exactly_zero());
}

TEST(Fp8Checkpoint, EveryGeneratedKindIsReadBackAndJudged) {
  Implementation builtin({});
  Implementation faulty({.mutants = {"fp8-second-quantization-skipped"}});
  const Property on_disk = fp8_checkpoint_property();
  const CasePlan plan(property_named("fp8.moe_weights"), builtin.declaration(), {});
  // The first edge classes are the schemes, most of them once for each FP8 type.
  for (Index index = 0; index < 21; index += 2) {
    const MoeCase moe_case = fp8_layer_case(plan.at(index));
    SCOPED_TRACE(to_string(moe_case.params()));
    const TemporaryDirectory directory;
    write_moe_checkpoint(directory.path(), moe_case, make_experts(moe_case));
    const RunOptions options{
        .cases = 1, .checkpoint = directory.path(), .first_failure_only = true};
    EXPECT_EQ(run_property(on_disk, builtin, options).passed, 1);
    EXPECT_EQ(run_property(on_disk, faulty, options).failed, 1);
  }
}

}  // namespace
}  // namespace qc

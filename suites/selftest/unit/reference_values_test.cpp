// The fast references' values, against the plain ones in Eigen.

#include <algorithm>
#include <array>
#include <cmath>

#include "generators/cases/moe/data.hpp"
#include "generators/weights/matrix_maker.hpp"
#include "references/ops/fast/gemm_runs.hpp"
#include "references/ops/moe.hpp"
#include "references/ops/norm.hpp"
#include "references/ops/plain.hpp"
#include "suites/harness/check/judge.hpp"
#include "suites/selftest/unit/reference_support.hpp"

namespace qc {
namespace {

testing::AssertionResult has_values(const Grid<double>& found, const plain::Matrix& expected) {
  const double error = (plain::view(found) - expected).norm() / expected.norm();
  if (error < 1e-13) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the relative error is " << error;
}

Grid<double> normal_grid(Index rows, Index cols, double deviation = 1) {
  return Random(rows * cols).normal_tensor(DType::kF16, {rows, cols}, deviation).to_grid();
}

std::vector<double> normal_values(Index count) {
  const Grid<double> grid = normal_grid(1, count);
  return {grid.cells().begin(), grid.cells().end()};
}

Linear dense_layer(Index outputs, Index inputs, Random random) {
  return {std::make_shared<QuantizedMatrix>(
              MatrixMaker(int4(), DType::kF16, random).dense(outputs, inputs)),
          normal_values(outputs)};
}

std::vector<Expert> three_experts(const Activation& activation) {
  std::vector<Expert> experts;
  for (Index seed = 0; seed < 9; seed += 3) {
    experts.push_back({dense_layer(64, 96, Random(seed)), dense_layer(64, 96, Random(seed + 1)),
                       dense_layer(96, 64, Random(seed + 2)), activation});
  }
  return experts;
}

TEST_F(Reference, ALinearLayerHasThePlainValuesUnderEveryPresetAndInstructionSet) {
  const Linear layer = dense_layer(19, 544, Random(5));
  const Grid<double> x = normal_grid(67, 544);
  const plain::Matrix expected = plain::linear(plain::view(x), layer);
  for (const InstructionSet& set : instruction_sets()) {
    SCOPED_TRACE(set.name);
    use_instruction_set(set);
    for (const Numerics& numerics : numerics_presets()) {
      const Estimates found = linear(exactly(x), layer, {0, 19}, {0, 544}, DType::kF16, numerics);
      EXPECT_TRUE(has_values(values_of(found), expected)) << numerics.id;
    }
  }
}

TEST_F(Reference, MultipliesCodesBySixteenBitInputsExactly) {
  // The largest codes meet the largest digits, and inputs that are 2^30 times smaller.
  const SharedWeights w = packed_weights(8, 512, {1, 512}, [](Index) { return 255; });
  for (const InstructionSet& set : instruction_sets()) {
    use_instruction_set(set);
    for (Index rows = 1; rows <= 7; ++rows) {
      Grid<double> x(rows, 512, 1 + 0x1p-14);
      x(rows - 1, 0) = -511 * x(0, 1);
      EXPECT_NEAR(gemm_values(x, WeightBlock(*w))(0, 0),
                  (rows == 1 ? 0 : 512 * x(0, 1)) * 255 * w->group_at(0, 0).scale, 1e-11);
      std::ranges::fill(x.cells(), 0);
      std::ranges::copy(std::array{1.0, -1.0, 0x1.004p-30}, x.row(rows - 1).begin());
      EXPECT_DOUBLE_EQ(gemm_values(x, WeightBlock(*w))(rows - 1, 0),
                       0x1.004p-30 * 255 * w->group_at(0, 0).scale)
          << set.name;
    }
  }
}

TEST_F(Reference, KeepsAnInputThatIsNotFiniteToItsOwnRow) {
  const SharedWeights w = random_packed_weights(4, 32, {3, 64});
  for (const double special : {HUGE_VAL, std::nan("")}) {
    Grid<double> x(2, 64, 0.5);
    x(1, 40) = special;
    const Grid<double> y = gemm_values(x, WeightBlock(*w));
    EXPECT_NEAR(y(0, 0), plain::view(w->dequantize()).row(0).sum() / 2, 1e-12);
    EXPECT_FALSE(std::isfinite(y(1, 0)));
  }
}

TEST_F(Reference, AMoeLayerHasThePlainValuesUnderEveryPresetAndActivation) {
  using enum Activation::Kind;
  const Grid<double> x = normal_grid(9, 96);
  const Routing routing = make_routing(RoutingKind::kRandom, 9, 3, 2, Random(6));
  for (const Activation activation :
       {Activation{}, {kSilu, 1}, {kGelu}, {kGeluTanh}, {kRelu2}, {kGptOss, 1}}) {
    SCOPED_TRACE(static_cast<int>(activation.kind));
    const std::vector<Expert> experts = three_experts(activation);
    const plain::Matrix expected = plain::moe(plain::view(x), experts, routing);
    EXPECT_TRUE(has_values(moe_values(experts, x, routing), expected));
    for (const Numerics& numerics : numerics_presets()) {
      const Estimates found =
          MoeReference(DType::kF16, numerics).forward(experts, x, routing, {2, 2});
      EXPECT_TRUE(has_values(values_of(found), expected)) << numerics.id;
    }
  }
}

TEST_F(Reference, GateAndUpMayHaveGroupsOfTheirOwn) {
  const std::vector<Expert> experts{{{random_packed_weights(4, 32, {64, 96})},
                                     {random_packed_weights(8, 48, {64, 96})},
                                     {random_packed_weights(4, 64, {96, 64})}}};
  const Grid<double> x = normal_grid(5, 96);
  const Routing routing = make_routing(RoutingKind::kRandom, 5, 1, 1, Random(6));
  const plain::Matrix expected = plain::moe(plain::view(x), experts, routing);
  EXPECT_TRUE(has_values(moe_values(experts, x, routing), expected));
  EXPECT_TRUE(
      has_values(values_of(MoeReference(DType::kBF16, {}).forward(experts, x, routing)), expected));
}

/// Where a code is in doubt, an estimate stands between the two that it may be.
TEST_F(Reference, AMoeLayerThatQuantizesItsInputsHasThePlainValuesWithinItsBound) {
  std::vector<Expert> experts = three_experts({});
  const Grid<double> x = normal_grid(9, 96);
  const Routing routing = make_routing(RoutingKind::kRandom, 9, 3, 2, Random(6));
  const Grid<double> unquantized = plain::to_grid(plain::moe(plain::view(x), experts, routing));
  for (Expert& expert : experts)
    expert.gate.input = expert.up.input = expert.down.input = Quantizer::of({kFp8ByRow});
  const Estimates found = MoeReference(DType::kF32, {}).forward(experts, x, routing);
  EXPECT_TRUE(
      Comparison(plain::to_grid(plain::moe(plain::view(x), experts, routing)), found).passed());
  EXPECT_FALSE(Comparison(unquantized, found).passed());
}

TEST_F(Reference, ANormHasThePlainValuesUnderEveryPreset) {
  const Grid<double> x = normal_grid(3, 50);
  const Tensor weight = Random(7).normal_tensor(DType::kF16, {50});
  const plain::Matrix expected =
      plain::rms_norm(plain::view(x), plain::view(weight.to_grid()), 0.1);
  for (const Numerics& numerics : numerics_presets()) {
    const Estimates found = NormReference(DType::kF16, numerics).rms_norm(exactly(x), weight, 0.1);
    EXPECT_TRUE(has_values(values_of(found), expected)) << numerics.id;
  }
}

TEST_F(Reference, ARouterChoosesByThePlainLogits) {
  const Linear gate = dense_layer(7, 96, Random(8));
  const Router router{.weights = gate.weights, .top_k = 3, .bias = gate.bias};
  const Grid<double> x = normal_grid(9, 96);
  const Routing expected = plain::route(plain::linear(plain::view(x), gate), router);
  const Routing found = route(x, router);
  EXPECT_TRUE(found.experts == expected.experts);
  EXPECT_TRUE(has_values(found.weights, plain::view(expected.weights)));
}

TEST(Router, RenormalizesOnlyWhenAsked) {
  const plain::Matrix logits = Eigen::RowVector3d(1, 5, 2).array().log();
  const Routing routing = plain::route(logits, {.top_k = 2});
  EXPECT_EQ(routing.experts(0, 0), 1);
  EXPECT_EQ(routing.experts(0, 1), 2);
  EXPECT_NEAR(routing.weights(0, 0), 5.0 / 8, 1e-15);
  EXPECT_NEAR(plain::route(logits, {.top_k = 2, .renormalize = true}).weights(0, 0), 5.0 / 7,
              1e-15);
}

TEST(HalfFloats, EveryCodeDecodesAsItsFormatSays) {
  for (const DType dtype : {DType::kF16, DType::kBF16}) {
    for (std::uint32_t code = 0; code <= 0xFFFF; ++code) {
      const double fast = load_element(dtype, reinterpret_cast<const std::byte*>(&code));
      const double plain = minifloat_of(dtype).decode(code);
      ASSERT_TRUE(std::isnan(plain) ? std::isnan(fast) : fast == plain) << code;
    }
  }
}

}  // namespace
}  // namespace qc

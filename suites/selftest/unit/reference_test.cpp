// The fast references: their values against the plain ones, and their bounds against the rules of
// docs/judging.md applied one term at a time.

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <map>
#include <stdexcept>
#include <tuple>

#include <gtest/gtest.h>

#include "generators/cases/moe/data.hpp"
#include "generators/weights/matrix_maker.hpp"
#include "references/base/parallel.hpp"
#include "references/formats/layouts/parts.hpp"
#include "references/ops/activation.hpp"
#include "references/ops/fast/gemm_runs.hpp"
#include "references/ops/fast/instruction_set.hpp"
#include "references/ops/fast/panel.hpp"
#include "references/ops/moe.hpp"
#include "references/ops/norm.hpp"
#include "references/ops/plain.hpp"
#include "suites/harness/check/judge.hpp"
#include "suites/selftest/unit/support.hpp"

namespace qc {
namespace {

const Scheme& int4() {
  return encoder_of("compressed-tensors-int4").schemes.front();
}

/// Restores the processor's settings.
class Reference : public testing::Test {
 protected:
  ~Reference() override {
    use_instruction_set(instruction_sets().front());
    set_reference_threads(usable_cores());
  }
};

/// `run` has the inputs that one float32 sum may take, and `carried` a result whose roundings this
/// slice bears.
Estimate dot_by_rule(std::span<const Estimate> x, std::span<const double> w, DType dtype,
                     const Numerics& numerics, std::span<const Estimate> run, double carried) {
  const double n = 1.0 + std::ssize(run) - std::ranges::count_if(run, &Estimate::is_exactly_zero);
  const double u = kUnitRoundoff * (numerics.truncating_accumulator ? 2 : 1);
  const double growth = (numerics.truncating_accumulator ? n * n : n) * u * u / 3;
  Estimate y;
  for (std::size_t k = 0; k < x.size(); ++k) {
    const auto [a, worst, variance] = x[k];
    const double r = numerics.rounds_weights ? numerics.store(dtype).error_at(w[k]) : 0;
    const double single = round_to(DType::kF32, w[k]);
    const double stored =
        numerics.truncating_stores ? truncated(dtype, single) : round_to(dtype, single);
    const double own = numerics.rounds_weights ? stored - single : 0;
    y.value += a * w[k];
    y.worst += std::abs(w[k]) * worst + (std::abs(a) + worst) * (1.01 * n * u * std::abs(w[k]) + r);
    y.variance +=
        w[k] * w[k] * (variance + growth * a * a) + a * a * std::max(r * r / 3, own * own);
  }
  y.variance += growth * (y.value * y.value + carried * carried);
  return y;
}

/// For a kernel that subtracts each group's zero point after its sum. `x` starts at column `first`.
Estimate zero_points_by_rule(std::span<const Estimate> x, const WeightMatrix& w, Index row,
                             Index first, const Numerics& numerics) {
  std::map<Index, std::vector<Estimate>> groups;
  for (const Estimate& input : x) {
    if (const Index group = w.group_of(first++); !input.is_exactly_zero())
      groups[group].push_back(input);
  }
  const double u = kUnitRoundoff * (numerics.truncating_accumulator ? 2 : 1);
  Estimate y;
  for (const auto& [group, inputs] : groups) {
    const auto [scale, zero_point, bits] = w.group_at(row, group);
    const double error = (1 << bits) * std::abs(scale) * u;
    const double n = 2.0 * (std::ssize(inputs) + 2);
    const double variance = (numerics.truncating_accumulator ? n * n : n) * error * error / 3;
    double sum = 0;
    for (const Estimate& input : inputs) {
      sum += input.value;
      y.worst += n * error * (std::abs(input.value) + input.worst);
      y.variance += variance * input.value * input.value;
    }
    y.variance += variance * sum * sum;
  }
  // The fast path adds the same terms in another order.
  constexpr double kOrder = 1 - 1e-12;
  return {0, y.worst * kOrder, y.variance * kOrder};
}

std::vector<Estimates> slices_by_rule(const Estimates& x, const WeightBlock& weights, DType dtype,
                                      const Numerics& numerics) {
  const Grid<double> w = weights.matrix->dequantize();
  const Index width = numerics.splits_k ? numerics.k_slice : x.cols();
  std::vector<Estimates> slices;
  for (Index first = 0; first < x.cols(); first += width) {
    const Index count = std::min(width, x.cols() - first);
    Estimates& slice = slices.emplace_back(x.rows(), weights.rows.count);
    for (Index i = 0; Estimate& cell : slice.cells()) {
      const Index row = weights.rows.first + i % slice.cols();
      const Index col = weights.cols.first + first;
      const auto all = x.row(i++ / slice.cols());
      const auto inputs = all.subspan(first, count);
      const bool runs_through = dtype == DType::kF32 && count < x.cols();
      double whole = 0;
      for (Index k = 0; runs_through && first == 0 && k < x.cols(); ++k)
        whole += all[k].value * w(row, weights.cols.first + k);
      cell = dot_by_rule(inputs, w.row(row).subspan(col, count), dtype, numerics,
                         runs_through ? all : inputs, whole * (1 - 1e-12)) +
             zero_points_by_rule(inputs, *weights.matrix, row, col, numerics);
    }
  }
  return slices;
}

std::vector<Estimates> fast_slices(const Estimates& x, const Projection& projection) {
  const Index outputs = projection.weights.rows.count;
  const InputRows inputs(x);
  std::vector<Estimates> slices;
  for (const Range rows : batches_of(x.rows())) {
    const UseRun keep = [&](Index row, Range cols, std::span<const EstimateRun> terms) {
      slices.resize(terms.size(), Estimates(x.rows(), outputs));
      for (std::size_t i = 0; i < terms.size(); ++i)
        terms[i].copy_to(slices[i].row(rows.first + row).subspan(cols.first, cols.count));
    };
    PreparedBatch batch(inputs.batch(rows), projection.dtype, projection.numerics);
    projection.for_each_run(batch, {0, outputs}, keep);
  }
  return slices;
}

Estimate total_of(const std::vector<Estimates>& slices, Index row, Index col, DType dtype,
                  const Numerics& numerics) {
  const Rounding store = numerics.store(dtype);
  UnorderedSum sum;
  for (const Estimates& slice : slices) sum.add(slice(row, col), store);
  return sum.total(store);
}

/// No error is below the rule's, and no bound more than `slack` above it.
void expect_follows_rules(const Estimates& x, const WeightBlock& weights, DType dtype,
                          const Numerics& numerics, double slack = 1e-4) {
  const std::vector<Estimates> rules = slices_by_rule(x, weights, dtype, numerics);
  const std::vector<Estimates> slices = fast_slices(x, {weights, dtype, numerics});
  const Estimates whole = gemm(x, weights, dtype, numerics);
  ASSERT_EQ(slices.size(), rules.size());
  for (Index i = 0; const Estimate& cell : whole.cells()) {
    const Index row = i / whole.cols();
    const Index col = i++ % whole.cols();
    for (std::size_t slice = 0; slice < slices.size(); ++slice) {
      const Estimate fast = slices[slice](row, col);
      const Estimate rule = rules[slice](row, col);
      ASSERT_NEAR(fast.value, rule.value, 1e-7 * rule.worst);
      ASSERT_GE(fast.worst, rule.worst);
      ASSERT_GE(fast.variance, rule.variance);
      ASSERT_LE(fast.variance, rule.variance * (1 + slack));
    }
    const Estimate sum = total_of(slices, row, col, dtype, numerics);
    ASSERT_EQ(std::tuple(cell.value, cell.worst, cell.variance),
              std::tuple(sum.value, sum.worst, sum.variance));
    ASSERT_LE(cell.bound(), total_of(rules, row, col, dtype, numerics).bound() * (1 + slack));
  }
}

Estimates tokens(Index rows, Index cols, double size, double relative_error = 0) {
  Random random(rows);
  Estimates x(rows, cols);
  for (Estimate& cell : x.cells()) {
    cell.value = size * random.normal();
    cell.add_error(relative_error * std::abs(cell.value));
  }
  return x;
}

TEST_F(Reference, FollowsTheRulesAtEveryEdgeOfItsTilesWithEachInstructionSet) {
  const QuantizedMatrix w = MatrixMaker(int4(), DType::kF16, Random(1)).dense(kPanelRows + 8, 640);
  Numerics odd_slices = numerics_named("truncating");
  odd_slices.offset_form = false;
  odd_slices.k_slice = 300;
  for (const InstructionSet& set : instruction_sets()) {
    SCOPED_TRACE(set.name);
    use_instruction_set(set);
    for (const Numerics& numerics : {Numerics{}, numerics_named("default"), odd_slices}) {
      for (const Index rows : {1, 4, 5, 7}) {
        for (const double error : {0.0, 1e-3})
          expect_follows_rules(tokens(rows, 531, 1, error), {w, {3, kPanelRows + 3}, {5, 531}},
                               DType::kF16, numerics);
      }
      expect_follows_rules(tokens(67, 7, 1), {w, {0, 2}, {0, 7}}, DType::kBF16, numerics);
    }
  }
}

/// Integer codes as a checkpoint stores them: side by side, in as many bits as they have.
SharedWeights packed_weights(Index bits, Index group_size, MatrixSize size,
                             const std::function<double(Index)>& byte_at) {
  const Scheme scheme{.weights = {.bits = bits, .group_size = group_size, .symmetric = false}};
  const Tensor codes = Tensor::generate(DType::kU8, {size.rows, size.cols * bits / 8}, byte_at);
  const auto scale = [](Index row, Index group) { return 0.01 * (row % 7 - 2.5) * (group + 1); };
  const auto zero = [bits](Index row, Index group) { return (row + 5 * group) % (1 << bits); };
  return weights_from(
      scheme, size,
      {.codes = codes_in_rows(codes, integer_levels(bits)), .scale = scale, .zero = zero});
}

SharedWeights random_packed_weights(Index bits, Index group_size, MatrixSize size) {
  Random random(group_size);
  return packed_weights(bits, group_size, size, [&](Index) { return random.below(256); });
}

TEST_F(Reference, FollowsTheRulesOnPackedCodesWithEachInstructionSet) {
  constexpr MatrixSize kSize{kPanelRows + 14, 384};
  const QuantizedMatrix generated =
      MatrixMaker(int4(), DType::kF16, Random(1)).dense(kSize.rows, kSize.cols);
  const std::array stored{random_packed_weights(4, 96, kSize), random_packed_weights(4, 24, kSize),
                          random_packed_weights(8, 384, kSize)};
  Numerics narrow_slices = numerics_named("truncating");
  narrow_slices.offset_form = false;
  narrow_slices.k_slice = 80;
  for (const InstructionSet& set : instruction_sets()) {
    SCOPED_TRACE(set.name);
    use_instruction_set(set);
    for (const WeightMatrix* w : std::to_array<const WeightMatrix*>(
             {&generated, stored[0].get(), stored[1].get(), stored[2].get()})) {
      // Three rows of digits for each row of x come in blocks of every size.
      expect_follows_rules(tokens(1, 368, 1), {*w, {3, kPanelRows + 11}, {16, 368}}, DType::kF16,
                           numerics_named("default"));
      expect_follows_rules(tokens(3, 368, 1, 1e-3), {*w, {0, 9}, {16, 368}}, DType::kBF16,
                           narrow_slices);
      expect_follows_rules(tokens(4, 264, 1), {*w, {0, 9}, {8, 264}}, DType::kF32, {});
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

TEST_F(Reference, GivesSparseRowsTheirOwnBound) {
  const QuantizedMatrix w = MatrixMaker(int4(), DType::kF32, Random(2)).dense(5, 512);
  Estimates x = tokens(3, 512, 1);
  x(0, 9) = {};
  expect_follows_rules(x, WeightBlock(w), DType::kF32, numerics_named("default"), 0.02);
  std::ranges::fill(x.row(1).subspan(1), Estimate{});
  expect_follows_rules(x, WeightBlock(w), DType::kF32, numerics_named("default"));
}

TEST_F(Reference, SumsTheWorstCaseWhereFewTermsCount) {
  const Numerics& numerics = numerics_named("default");
  MatrixMaker maker(int4(), DType::kF16, Random(4));
  const QuantizedMatrix selector = maker.selector(5, 1024, 1, [](Index row) { return 8 * row; });
  expect_follows_rules(tokens(2, 1024, 1), WeightBlock(selector), DType::kF16, numerics);

  const QuantizedMatrix dense = maker.dense(40, 1024);
  Estimates outlier = tokens(2, 1024, 1);
  outlier(1, 700).value = 30000;
  expect_follows_rules(outlier, WeightBlock(dense), DType::kF16, numerics);
  Estimates one_in_doubt = tokens(2, 1024, 1);
  one_in_doubt(0, 3).add_error(5);
  expect_follows_rules(one_in_doubt, WeightBlock(dense), DType::kF16, numerics);
}

TEST_F(Reference, KeepsItsBoundOutsideTheRangeOfFloat32) {
  for (const double size : {1e-30, 1e30}) {
    QuantizedMatrix w = MatrixMaker(int4(), DType::kBF16, Random(3)).dense(20, 64);
    expect_follows_rules(tokens(2, 64, size), WeightBlock(w), DType::kBF16,
                         numerics_named("default"));
    for (double& scale : w.scales.row(17)) scale *= size;
    expect_follows_rules(tokens(2, 64, 1), WeightBlock(w), DType::kBF16, numerics_named("default"));
  }
}

TEST_F(Reference, ReadsNoWeightBesideItsBlock) {
  Grid<double> weights(20, 40, NAN);
  plain::view(weights).block(1, 3, 9, 21).setOnes();
  const SharedWeights w = float_weights(Tensor::from_grid(DType::kF32, weights));
  const Estimates found =
      gemm(exactly({2, 21, 1.0}), {*w, {1, 9}, {3, 21}}, DType::kF16, numerics_named("default"));
  for (const Estimate& cell : found.cells()) {
    EXPECT_EQ(cell.value, 21);
    EXPECT_LT(cell.worst + cell.variance, 0.1);
  }
}

TEST_F(Reference, ActivatesARunAsItDoesEachOfItsLanes) {
  const Estimates inputs = tokens(2, kRunLength, 60, 1e-3);
  std::array<EstimateRun, 2> runs;
  for (Index i = 0; const Estimate& cell : inputs.cells()) {
    runs[i / kRunLength].set(i % kRunLength, cell);
    ++i;
  }
  for (const InstructionSet& set : instruction_sets()) {
    use_instruction_set(set);
    for (const Numerics& numerics : numerics_presets()) {
      const EstimateRun run = activated({}, runs[0], runs[1], DType::kBF16, numerics);
      for (Index lane = 0; lane < kRunLength; ++lane) {
        const Estimate one =
            activated({}, inputs(0, lane), inputs(1, lane), DType::kBF16, numerics);
        ASSERT_EQ(std::tuple(run.value[lane], run.worst[lane], run.variance[lane]),
                  std::tuple(one.value, one.worst, one.variance))
            << set.name << ' ' << numerics.id;
      }
    }
  }
}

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

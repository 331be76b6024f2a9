// The fast references' bounds, against the rules of docs/judging.md applied one term at a time.

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <tuple>

#include "generators/weights/matrix_maker.hpp"
#include "references/ops/activation.hpp"
#include "references/ops/fast/gemm_runs.hpp"
#include "references/ops/plain.hpp"
#include "suites/selftest/unit/reference_support.hpp"
#include "suites/selftest/unit/support.hpp"

namespace qc {
namespace {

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

/// Without the offset form, which zero_points_by_rule() does not have.
Numerics truncating_in_slices(Index width) {
  Numerics numerics = numerics_named("truncating");
  numerics.offset_form = false;
  numerics.k_slice = width;
  return numerics;
}

TEST_F(Reference, FollowsTheRulesAtEveryEdgeOfItsTilesWithEachInstructionSet) {
  const QuantizedMatrix w = MatrixMaker(int4(), DType::kF16, Random(1)).dense(kPanelRows + 8, 640);
  const Numerics odd_slices = truncating_in_slices(300);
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

TEST_F(Reference, FollowsTheRulesOnPackedCodesWithEachInstructionSet) {
  constexpr MatrixSize kSize{kPanelRows + 14, 384};
  const QuantizedMatrix generated =
      MatrixMaker(int4(), DType::kF16, Random(1)).dense(kSize.rows, kSize.cols);
  const std::array stored{random_packed_weights(4, 96, kSize), random_packed_weights(4, 24, kSize),
                          random_packed_weights(8, 384, kSize)};
  const Numerics narrow_slices = truncating_in_slices(80);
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

}  // namespace
}  // namespace qc

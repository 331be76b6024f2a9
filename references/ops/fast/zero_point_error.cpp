#include "references/ops/fast/zero_point_error.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "references/ops/fast/instruction_set.hpp"

namespace qc {
namespace {

/// Of the inputs of one group.
struct GroupSums {
  double signed_sum = 0;
  double magnitude = 0;
  double squares = 0;
  double nonzeros = 0;

  void add(InputRow inputs) {
    vectorized([this, inputs] {
      const double* value = inputs.value;
      const double* worst = inputs.worst;
      double values = signed_sum;
      double sizes = magnitude;
      double powers = squares;
      double counted = nonzeros;
#pragma omp simd reduction(+ : values, sizes, powers, counted)
      for (Index i = 0; i < inputs.cols; ++i) {
        const double size = std::abs(value[i]) + worst[i];
        values += value[i];
        sizes += size;
        powers += value[i] * value[i];
        counted += size == 0 ? 0.0 : 1.0;
      }
      *this = {values, sizes, powers, counted};
    });
  }

  /// Of an error that is partly common to all the weights, and partly each one's own.
  double weight_in_variance() const { return signed_sum * signed_sum + squares; }
};

Estimate late_subtraction_error(const GroupSums& sums, Index bits, DType dtype,
                                const Numerics& numerics) {
  // Codes are placed in the mantissa of 1024 (float16) or 128 (bfloat16), with the zero point of 8.
  const double offset = (dtype == DType::kBF16 ? 136.0 : 1032.0) + 8;
  const double largest_operand =
      std::max(power_of_two(static_cast<int>(bits)), numerics.offset_form ? offset : 0);
  const double error = largest_operand * numerics.accumulator().error_at(1);
  const double roundings = 2 * (sums.nonzeros + 2);
  const double growth = numerics.truncating_accumulator ? roundings * roundings : roundings;
  return {0, roundings * error * sums.magnitude,
          growth * error * error * sums.weight_in_variance() / 3};
}

/// The scaled zero point is rounded once for the group, and each scaled code may be rounded before
/// the two are added. Neither is above 2^bits steps.
Estimate rounded_zero_error(const GroupSums& sums, Index bits, const Rounding& rounding) {
  const double error = power_of_two(static_cast<int>(bits) - rounding.precision);
  return {0, 2 * error * sums.magnitude, error * error * sums.weight_in_variance() / 3};
}

/// Neighbouring columns of a block that are in one group.
struct GroupRun {
  Range cols;
  Index group;
};

/// For each slice of K, the runs in it.
std::vector<std::vector<GroupRun>> runs_of(const WeightBlock& weights, Index group_size,
                                           Index slice_width) {
  std::vector<std::vector<GroupRun>> slices(ceil_div(weights.cols.count, slice_width));
  for (Index col = 0, count = 1; col < weights.cols.count; col += count) {
    const Index in_matrix = weights.cols.first + col;
    if (group_size != 0) {
      count = std::min({group_size - in_matrix % group_size, slice_width - col % slice_width,
                        weights.cols.count - col});
    }
    const Index group = weights.matrix->group_of(in_matrix);
    std::vector<GroupRun>& runs = slices[col / slice_width];
    if (runs.empty() || runs.back().group != group) runs.push_back({{col, 0}, group});
    runs.back().cols.count += count;
  }
  return slices;
}

}  // namespace

ZeroPointError::ZeroPointError(const Batch& x, Index slice_width, const WeightBlock& weights,
                               const Panel& panel, DType dtype, const Numerics& numerics)
    : terms_(x.size()), panel_(panel) {
  const std::vector<std::vector<GroupRun>> slices =
      runs_of(weights, panel.group_size(), slice_width);
  const Index bits = panel.integer_bits();
  std::vector<GroupSums> groups(panel.groups());
  for (Index row = 0; row < std::ssize(x); ++row) {
    for (Index slice = 0; const std::vector<GroupRun>& runs : slices) {
      for (const auto& [cols, group] : runs) groups[group].add(x[row].part(cols));
      for (const GroupRun& run : runs) {
        const GroupSums sums = std::exchange(groups[run.group], {});
        if (sums.nonzeros == 0) continue;
        Estimate error = late_subtraction_error(sums, bits, dtype, numerics);
        if (numerics.rounds_zero_points)
          error = error + rounded_zero_error(sums, bits, numerics.store(dtype));
        terms_[row].push_back({slice, run.group, error.worst, error.variance});
      }
      ++slice;
    }
  }
}

void ZeroPointError::add_to(std::span<EstimateRun> slices, Index row) const {
  vectorized([&] {
    for (const Term& term : terms_[row]) {
      EstimateRun& run = slices[term.slice];
      const double* scales = panel_.scales(term.group);
      const double worst = term.worst;
      const double variance = term.variance;
#pragma omp simd
      for (Index lane = 0; lane < kRunLength; ++lane) {
        const double scale = std::abs(scales[lane]);
        run.worst[lane] += worst * scale;
        run.variance[lane] += variance * scale * scale;
      }
    }
  });
}

}  // namespace qc

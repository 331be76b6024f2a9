#include "references/ops/fast/zero_point_error.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace qc {
namespace {

/// Of the inputs of one group.
struct GroupSums {
  double signed_sum = 0;
  double magnitude = 0;
  double squares = 0;
  double nonzeros = 0;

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

}  // namespace

ZeroPointError::ZeroPointError(const Estimates& x, Range rows, Index slice_width,
                               const WeightBlock& weights, DType dtype, const Numerics& numerics)
    : weights_(weights), terms_(rows.count) {
  std::vector<Index> group_of(x.cols());
  for (Index col = weights.cols.first; Index& group : group_of)
    group = weights.matrix->group_of(col++);
  scales_ = {std::ranges::max(group_of) + 1, kPanelRows};
  const Index bits = bits_of(weights);

  std::vector<GroupSums> groups(scales_.rows());
  for (Index row = 0; row < rows.count; ++row) {
    for (Index first = 0; first < x.cols(); first += slice_width) {
      for (Index col = first; col < std::min(first + slice_width, x.cols()); ++col) {
        const Estimate& input = x(rows.first + row, col);
        if (input.is_exactly_zero()) continue;
        GroupSums& sums = groups[group_of[col]];
        sums.signed_sum += input.value;
        sums.magnitude += std::abs(input.value) + input.worst;
        sums.squares += input.value * input.value;
        ++sums.nonzeros;
      }
      for (Index group = 0; group < std::ssize(groups); ++group) {
        const GroupSums sums = std::exchange(groups[group], {});
        if (sums.nonzeros == 0) continue;
        Estimate error = late_subtraction_error(sums, bits, dtype, numerics);
        if (numerics.rounds_zero_points)
          error = error + rounded_zero_error(sums, bits, numerics.store(dtype));
        terms_[row].push_back({first / slice_width, group, error.worst, error.variance});
      }
    }
  }
}

void ZeroPointError::read_groups(const Panel& panel) {
  const Index first = weights_.rows.first + panel.outputs().first;
  for (Index row = 0; row < panel.outputs().count; ++row) {
    for (Index group = 0; group < scales_.rows(); ++group)
      scales_(group, row) = std::abs(weights_.matrix->group_at(first + row, group).scale);
  }
}

void ZeroPointError::add_to(std::span<EstimateRun> slices, Index row) const {
  for (const Term& term : terms_[row]) {
    EstimateRun& run = slices[term.slice];
    for (Index lane = 0; const double scale : scales_.row(term.group)) {
      run.worst[lane] += term.worst * scale;
      run.variance[lane++] += term.variance * scale * scale;
    }
  }
}

}  // namespace qc

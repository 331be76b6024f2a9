#include "references/ops/fast/offset_form.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace qc {
namespace {

struct GroupSums {
  double signed_sum = 0;
  double magnitude = 0;
  double squares = 0;
  double nonzeros = 0;
};

}  // namespace

OffsetFormError::OffsetFormError(const Estimates& x, Range rows, Index slice_width,
                                 const WeightBlock& weights, DType dtype, const Numerics& numerics)
    : weights_(weights), terms_(rows.count) {
  std::vector<Index> group_of(x.cols());
  for (Index col = weights.cols.first; Index& group : group_of)
    group = weights.matrix->group_of(col++);
  steps_ = {std::ranges::max(group_of) + 1, kPanelRows};

  // Codes are placed in the mantissa of 1024 (float16) or 128 (bfloat16), with the zero point of 8.
  const double largest_operand = (dtype == DType::kBF16 ? 136.0 : 1032.0) + 8;
  const double error = largest_operand * numerics.accumulator().error_at(1);
  std::vector<GroupSums> groups(steps_.rows());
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
        const double roundings = 2 * (sums.nonzeros + 2);
        const double growth = numerics.truncating_accumulator ? roundings * roundings : roundings;
        terms_[row].push_back(
            {first / slice_width, group, roundings * error * sums.magnitude,
             growth * error * error * (sums.signed_sum * sums.signed_sum + sums.squares) / 3});
      }
    }
  }
}

void OffsetFormError::read_steps(const Panel& panel) {
  const Index first = weights_.rows.first + panel.outputs().first;
  for (Index row = 0; row < panel.outputs().count; ++row) {
    for (Index group = 0; group < steps_.rows(); ++group)
      steps_(group, row) = std::abs(weights_.matrix->integer_step(first + row, group));
  }
}

void OffsetFormError::add_to(std::span<EstimateRun> slices, Index row) const {
  for (const Term& term : terms_[row]) {
    EstimateRun& run = slices[term.slice];
    for (Index lane = 0; const double step : steps_.row(term.group)) {
      run.worst[lane] += term.worst * step;
      run.variance[lane++] += term.variance * step * step;
    }
  }
}

}  // namespace qc

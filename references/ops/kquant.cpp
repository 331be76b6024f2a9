#include "references/ops/kquant.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "references/ops/activation.hpp"
#include "references/ops/fast/expert_batches.hpp"
#include "references/ops/linear.hpp"

namespace qc {
namespace {

/// Beside the additions: two products of scales, a conversion, and the final subtraction.
constexpr double kScalingRoundings = 4;

/// One token's activations, summed over each group that shares an offset.
struct GroupSums {
  GroupSums(std::span<const Estimate> x, std::size_t group, const Numerics& numerics)
      : signed_sums(x.size() / group), magnitudes(x.size() / group), peaks(x.size() / group) {
    double roundings = kScalingRoundings;
    for (std::size_t col = 0; col < x.size(); ++col) {
      const double magnitude = std::abs(x[col].value) + x[col].worst;
      signed_sums[col / group] += x[col].value;
      magnitudes[col / group] += magnitude;
      peaks[col / group] = std::max(peaks[col / group], magnitude);
      roundings += x[col].is_exactly_zero() ? 0 : 1;
    }
    const double unit = numerics.accumulator().error_at(1);
    worst = roundings * unit;
    variance = (numerics.truncating_accumulator ? worst * worst : worst * unit) / 3;
  }

  std::vector<double> signed_sums;
  std::vector<double> magnitudes;
  std::vector<double> peaks;
  /// Of a float32 sum over the row, relative to its terms and to their squares.
  double worst;
  double variance;
};

/// A kernel sums step·code·x and offset·x apart. Each of the two rounds at the size of the second,
/// however small their difference is.
Estimate offset_error(const GroupSums& x, std::span<const Estimate> sum_errors,
                      std::span<const double> offsets) {
  Estimate error;
  double total = 0;
  for (std::size_t group = 0; group < offsets.size(); ++group) {
    const double magnitude = std::abs(offsets[group]) * x.magnitudes[group];
    total += offsets[group] * x.signed_sums[group];
    error.worst += 2 * x.worst * magnitude + std::abs(offsets[group]) * sum_errors[group].worst;
    error.variance += 2 * x.variance * magnitude * magnitude +
                      offsets[group] * offsets[group] * sum_errors[group].variance;
  }
  error.variance += 2 * x.variance * total * total;
  return error;
}

/// For each block of a row of weights, their least magnitude.
std::vector<double> least_magnitudes(std::span<const double> values) {
  std::vector<double> least(values.size() / kSuperBlock, std::numeric_limits<double>::infinity());
  for (std::size_t col = 0; col < values.size(); ++col)
    least[col / kSuperBlock] = std::min(least[col / kSuperBlock], std::abs(values[col]));
  return least;
}

/// ggml's GPU kernels apply a fractional scale to a group's integer sum, and drop the remainder.
/// That loses at most 7/8 of the block's scale, which no weight is below, times the activations'
/// step.
Estimate remainder_error(const GroupSums& x, std::span<const double> least_weights) {
  Estimate error;
  for (std::size_t group = 0; group < x.peaks.size(); ++group) {
    const double unit = least_weights[group * kBlockGroup / kSuperBlock] * x.peaks[group] / 127;
    error.worst += unit;
    error.variance += unit * unit;
  }
  return error;
}

}  // namespace

Estimates KquantReference::matmul(const Estimates& x, const BlockMatrix& weights,
                                  bool stored) const {
  const BlockType& type = weights.type();
  const std::vector<BlockActivations> formats = formats_(type);
  const bool drops_remainders =
      type.fractional_scales && std::ranges::count(formats, BlockActivations::kQ81) != 0;
  const QuantizedActivations quantized =
      quantize_activations(x, formats, type.exact_sums ? kBlockGroup : type.offset_group);
  const Estimates sum_errors =
      type.exact_sums ? Estimates(x.rows(), x.cols() / type.offset_group) : quantized.sum_errors;
  Estimates result = gemm(quantized.values, WeightBlock(weights), dtype_, numerics_, false);

  std::vector<GroupSums> sums;
  sums.reserve(x.rows());
  for (Index row = 0; row < x.rows(); ++row)
    sums.emplace_back(quantized.values.row(row), type.offset_group, numerics_);
  std::vector<double> values(weights.cols());
  std::vector<double> offsets(weights.cols() / type.offset_group);
  const Rounding store = numerics_.store(dtype_);
  for (Index col = 0; col < result.cols(); ++col) {
    weights.read_row(col, values, offsets);
    const auto least = drops_remainders ? least_magnitudes(values) : std::vector<double>();
    for (Index row = 0; row < result.rows(); ++row) {
      Estimate& cell = result(row, col);
      cell = cell + offset_error(sums[row], sum_errors.row(row), offsets);
      if (drops_remainders) cell = cell + remainder_error(sums[row], least);
      if (stored) cell = store(cell);
    }
  }
  return result;
}

Estimates KquantReference::matmul_id(const Estimates& x, const BlockStack& weights,
                                     const Grid<Index>& expert_ids, bool stored) const {
  const Index slot_count = std::ssize(expert_ids.cells());
  const Index slots_per_row = slot_count / x.rows();
  Estimates result(slot_count, weights.front()->rows());
  for (Index expert = 0; expert < std::ssize(weights); ++expert) {
    ExpertBatch batch{expert};
    for (Index slot = 0; slot < slot_count; ++slot) {
      if (expert_ids.cells()[slot] == expert) batch.slots.push_back(slot);
    }
    if (batch.slots.empty()) continue;
    batch.scatter(matmul(batch.gather(x, slots_per_row), *weights[expert], stored), 0, result);
  }
  return result;
}

Estimates KquantReference::activation(const Estimates& gate, const Estimates& up,
                                      bool stored) const {
  const Rounding store = numerics_.store(dtype_);
  Estimates result = gate;
  for (std::size_t i = 0; Estimate& cell : result.cells()) {
    cell = activated({}, cell, up.cells()[i++], dtype_, numerics_);
    if (stored) cell = store(cell);
  }
  return result;
}

Estimates KquantReference::experts(const Estimates& x, const BlockExperts& weights,
                                   const Routing& routing) const {
  const bool stored = numerics_.rounds_intermediates;
  const Estimates inner = activation(matmul_id(x, weights.gate, routing.experts, stored),
                                     matmul_id(x, weights.up, routing.experts, stored), stored);
  const Estimates outputs = matmul_id(inner, weights.down, routing.experts, stored);

  const Rounding store = numerics_.store(dtype_);
  const Rounding partial = numerics_.partial_sum(dtype_);
  Estimates result(routing.tokens(), outputs.cols());
  for (Index token = 0; token < result.rows(); ++token) {
    for (Index col = 0; col < result.cols(); ++col) {
      UnorderedSum sum;
      for (Index choice = 0; choice < routing.top_k(); ++choice) {
        const Estimate weight{routing.weights(token, choice)};
        sum.add(outputs(token * routing.top_k() + choice, col) *
                    (numerics_.rounds_every_step ? store(weight) : weight),
                partial);
      }
      result(token, col) = store(sum.total(partial));
    }
  }
  return result;
}

}  // namespace qc

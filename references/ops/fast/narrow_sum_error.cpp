#include "references/ops/fast/narrow_sum_error.hpp"

#include <algorithm>
#include <cmath>

namespace qc {
namespace {

constexpr double kLastBit = 0x1p-13;
/// The shorter of the two steps, which cuts the running sum more often.
constexpr Index kStepProducts = 16;

/// What one narrow sum loses.
struct Loss {
  double worst = 0;
  /// Cutting moves every term toward zero, so terms of one sign err together.
  double bias = 0;
  double variance = 0;
};

Loss loss_of(InputRow x, const double* weights) {
  double sum = 0;
  Interval sums;
  double largest = 0;
  double signs = 0;
  double terms = 0;
  for (Index col = 0; col < x.cols; ++col) {
    const Estimate input = x[col];
    const double weight = weights[col];
    const double product = input.value * weight;
    sum += product;
    sums = {std::min(sums.low, sum), std::max(sums.high, sum)};
    largest = std::max(largest, std::abs(product) + input.worst * std::abs(weight));
    signs += (product > 0 ? 1 : 0) - (product < 0 ? 1 : 0);
    terms += product != 0 ? 1 : 0;
  }
  // A product of two FP8 codes has eight bits, so alone it is exact.
  if (terms <= 1) return {};
  // A kernel that splits K starts its sum anywhere, so any difference of two sums may be held.
  const double step = kLastBit * std::max(largest, sums.high - sums.low);
  const double steps = std::min(terms, static_cast<double>(ceil_div(x.cols, kStepProducts)));
  return {step * (terms + steps), step * (std::abs(signs) + steps) / 2,
          step * step * (terms + steps) / 3};
}

}  // namespace

void add_narrow_sum_error(InputRow x, const Grid<double>& weights, Index width, EstimateRun& run) {
  for (Index lane = 0; lane < weights.rows(); ++lane) {
    Loss total;
    for (Index first = 0; first < x.cols; first += width) {
      const Loss loss =
          loss_of(x.part({first, std::min(width, x.cols - first)}), &weights(lane, first));
      total = {total.worst + loss.worst, total.bias + loss.bias, total.variance + loss.variance};
    }
    const double deviation = std::sqrt(total.variance) + total.bias / kSigmas;
    run.worst[lane] += total.worst;
    run.variance[lane] += deviation * deviation;
  }
}

}  // namespace qc

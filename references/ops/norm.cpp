#include "references/ops/norm.hpp"

#include <algorithm>
#include <cmath>

namespace qc {
namespace {

/// The squares, the mean, epsilon, and a hardware reciprocal square root.
constexpr double kRootError = 12 * kUnitRoundoff;

/// Squares share a sign, and a large total swallows small ones whole, so the errors of their sum
/// do not cancel. This is the worst case.
Estimate inverse_rms(std::span<const Estimate> row, double epsilon, double unit) {
  double total = 0;
  double error = 0;
  for (const Estimate& x : row) {
    total += x.value * x.value;
    error += (2 * std::abs(x.value) + x.worst) * x.worst;
  }
  for (const Estimate& x : row) error += std::min(x.value * x.value, unit * total);

  const auto inverse_root = [&](double sum) {
    return 1 / std::sqrt(std::max(sum, 0.0) / static_cast<double>(row.size()) + epsilon);
  };
  Estimate result{inverse_root(total)};
  result.add_error(inverse_root(total - error) * (1 + kRootError) - result.value);
  return result;
}

}  // namespace

Estimates NormReference::sum(std::span<const Tensor> terms) const {
  const Shape& shape = terms.front().shape();
  Estimates result(shape[shape.size() - 2], shape.back());
  const Index count = std::ssize(result.cells());
  if (terms.size() == 1 && terms.front().size() == count) return exactly(terms.front().to_grid());

  const Rounding rounding =
      numerics_.rounds_every_step ? numerics_.store(dtype_) : numerics_.accumulator();
  Grid<UnorderedSum> sums(result.rows(), result.cols());
  for (const Tensor& term : terms) {
    const Grid<double> values = term.to_grid();
    for (Index i = 0; const double value : values.cells())
      sums.cells()[i++ % count].add({value}, rounding);
  }
  std::ranges::transform(sums.cells(), result.cells().begin(),
                         [&](const UnorderedSum& cell) { return cell.total(rounding); });
  return result;
}

Estimates NormReference::rms_norm(const Estimates& x, const Tensor& weight, double epsilon) const {
  const double unit = numerics_.accumulator().error_at(1);
  const Rounding store = numerics_.store(dtype_);
  const Grid<double> weights = weight.to_grid();
  Estimates result = handed_on(x);
  for (Index row = 0; row < result.rows(); ++row) {
    const Estimate factor = inverse_rms(result.row(row), epsilon, unit);
    for (Index col = 0; Estimate& cell : result.row(row)) {
      cell = cell * factor;
      cell = (numerics_.rounds_every_step ? store(cell) : cell) * Estimate{weights(0, col++)};
    }
  }
  return result;
}

Estimates NormReference::stored(Estimates values) const {
  std::ranges::transform(values.cells(), values.cells().begin(), numerics_.store(dtype_));
  return values;
}

Estimates NormReference::handed_on(Estimates values) const {
  return numerics_.rounds_intermediates ? stored(std::move(values)) : std::move(values);
}

}  // namespace qc

#include "references/ops/gemm.hpp"

#include <algorithm>
#include <map>

#include <Eigen/Core>

namespace qc {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Column = Eigen::ArrayXd;

/// Weight rows dequantized at a time, so that they stay in cache.
constexpr Index kPanelRows = 64;

/// One instantiation of Eigen's product serves every term, which halves this file's build time.
Matrix times_transpose(const Matrix& left, const Matrix& right) {
  return left * right.transpose();
}

/// The activations of one slice of K, in the forms that the terms of the bound multiply.
struct ActivationSlice {
  ActivationSlice(const Estimates& x, Range slice, const Numerics& numerics)
      : cols(slice),
        value(x.rows(), slice.count),
        magnitude(x.rows(), slice.count),
        worst(x.rows(), slice.count),
        variance(x.rows(), slice.count),
        sum_variance(x.rows()) {
    const double unit = kUnitRoundoff * (numerics.truncating_accumulator ? 2 : 1);
    for (Index row = 0; row < x.rows(); ++row) {
      const auto inputs = x.row(row).subspan(slice.first, slice.count);
      // Adding an exact zero rounds nothing. One more rounding applies the scale.
      const auto roundings = static_cast<double>(
          slice.count - std::ranges::count_if(inputs, &Estimate::is_exactly_zero) + 1);
      // Truncation errors share a sign, so they add linearly.
      const double growth = numerics.truncating_accumulator ? roundings * roundings : roundings;
      sum_variance[row] = growth * unit * unit / 3;
      for (Index col = 0; const Estimate& input : inputs) {
        value(row, col) = input.value;
        magnitude(row, col) = std::abs(input.value) + input.worst;
        worst(row, col) = input.worst + 1.01 * roundings * unit * magnitude(row, col);
        variance(row, col) = input.variance + sum_variance[row] * input.value * input.value;
        ++col;
      }
    }
  }

  Range cols;
  Matrix value;
  Matrix magnitude;
  /// Times |w|, the worst error; times w², the variance.
  Matrix worst;
  Matrix variance;
  /// Times the squared result, the variance that the running sum adds.
  Column sum_variance;
};

void multiply_panel(const ActivationSlice& x, const Matrix& panel, const Rounding* weight_rounding,
                    Index first_output, Estimates& result) {
  const Matrix value = times_transpose(x.value, panel);
  Matrix worst = times_transpose(x.worst, panel.cwiseAbs());
  Matrix variance = times_transpose(x.variance, panel.cwiseAbs2());
  if (weight_rounding != nullptr) {
    const Matrix error = panel.unaryExpr([&](double w) { return weight_rounding->error_at(w); });
    worst += times_transpose(x.magnitude, error);
    variance += times_transpose(x.value.cwiseAbs2(), error.cwiseAbs2()) / 3;
  }
  for (Index row = 0; row < value.rows(); ++row) {
    for (Index col = 0; col < value.cols(); ++col) {
      const double y = value(row, col);
      result(row, first_output + col) = {y, worst(row, col),
                                         variance(row, col) + x.sum_variance[row] * y * y};
    }
  }
}

/// The offset form computes s·Σa(C + q) − s·C·Σa in each group, and so rounds at the size of C.
void add_offset_form_error(const ActivationSlice& x, const WeightBlock& weights, DType dtype,
                           const Numerics& numerics, Estimates& result) {
  struct GroupSums {
    double signed_sum = 0;
    double magnitude = 0;
    double squares = 0;
    double nonzeros = 0;
  };
  // Codes are placed in the mantissa of 1024 (float16) or 128 (bfloat16), with the zero point of 8.
  const double largest_operand = (dtype == DType::kBF16 ? 136.0 : 1032.0) + 8;
  const double unit = kUnitRoundoff * (numerics.truncating_accumulator ? 2 : 1);

  for (Index row = 0; row < result.rows(); ++row) {
    std::map<Index, GroupSums> groups;
    for (Index col = 0; col < x.cols.count; ++col) {
      if (x.magnitude(row, col) == 0) continue;
      GroupSums& sums = groups[weights.matrix->group_of(weights.cols.first + x.cols.first + col)];
      sums.signed_sum += x.value(row, col);
      sums.magnitude += x.magnitude(row, col);
      sums.squares += x.value(row, col) * x.value(row, col);
      ++sums.nonzeros;
    }
    for (const auto& [group, sums] : groups) {
      const double roundings = 2 * (sums.nonzeros + 2);
      const double growth = numerics.truncating_accumulator ? roundings * roundings : roundings;
      for (Index col = 0; col < result.cols(); ++col) {
        const double step = std::abs(weights.matrix->integer_step(weights.rows.first + col, group));
        const double error = unit * largest_operand * step;
        result(row, col).worst += roundings * error * sums.magnitude;
        result(row, col).variance +=
            growth * error * error * (sums.signed_sum * sums.signed_sum + sums.squares) / 3;
      }
    }
  }
}

}  // namespace

std::vector<Estimates> gemm_slices(const Estimates& x, const WeightBlock& weights, DType dtype,
                                   const Numerics& numerics) {
  const Index width = numerics.splits_k ? numerics.k_slice : x.cols();
  std::vector<ActivationSlice> slices;
  for (Index first = 0; first < x.cols(); first += width) {
    slices.emplace_back(x, Range{first, std::min(width, x.cols() - first)}, numerics);
  }
  std::vector<Estimates> results(slices.size(), Estimates(x.rows(), weights.rows.count));

  const Rounding weight_rounding = numerics.store(dtype);
  const auto row_length = static_cast<std::size_t>(weights.matrix->cols());
  for (Index first = 0; first < weights.rows.count; first += kPanelRows) {
    Matrix panel(std::min(kPanelRows, weights.rows.count - first), row_length);
    for (Index row = 0; row < panel.rows(); ++row) {
      weights.matrix->dequantize_row(weights.rows.first + first + row,
                                     {&panel(row, 0), row_length});
    }
    for (std::size_t i = 0; i < slices.size(); ++i) {
      const Range cols = slices[i].cols;
      multiply_panel(slices[i], panel.middleCols(weights.cols.first + cols.first, cols.count),
                     numerics.rounds_weights ? &weight_rounding : nullptr, first, results[i]);
    }
  }
  for (std::size_t i = 0; numerics.offset_form && i < slices.size(); ++i) {
    add_offset_form_error(slices[i], weights, dtype, numerics, results[i]);
  }
  return results;
}

Estimate sum_of_slices(const std::vector<Estimates>& slices, Index row, Index col, DType dtype,
                       const Numerics& numerics, bool stored) {
  const Rounding store = numerics.store(dtype);
  if (!numerics.splits_k) return stored ? store(slices[0](row, col)) : slices[0](row, col);
  UnorderedSum sum;
  for (const Estimates& slice : slices) sum.add(slice(row, col), store);
  return sum.total(store);
}

Estimates gemm(const Estimates& x, const WeightBlock& weights, DType dtype,
               const Numerics& numerics, bool stored) {
  const std::vector<Estimates> slices = gemm_slices(x, weights, dtype, numerics);
  Estimates result(x.rows(), weights.rows.count);
  for (Index row = 0; row < result.rows(); ++row) {
    for (Index col = 0; col < result.cols(); ++col) {
      result(row, col) = sum_of_slices(slices, row, col, dtype, numerics, stored);
    }
  }
  return result;
}

Estimates as_scaled_input(Estimates x, DType dtype, const Numerics& numerics) {
  const Rounding store = numerics.store(dtype);
  for (Estimate& cell : x.cells()) {
    cell.add_error(2 * kUnitRoundoff * (std::abs(cell.value) + cell.worst));
    if (numerics.rounds_weights) cell = store(cell);
  }
  return x;
}

}  // namespace qc

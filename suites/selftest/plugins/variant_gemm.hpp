// The matrix product of correct_variants.cpp, in each form that a Gemm describes.

#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

#include "variant_table.hpp"

namespace w4a16 {

inline float dot_as_tree(const float* x, const float* w, Index count) {
  if (count <= 4) return std::inner_product(x, x + count, w, 0.0F);
  const Index half = count >> 1;
  return dot_as_tree(x, w, half) + dot_as_tree(x + half, w + half, count - half);
}

// Each of 64 lanes takes every 64th product, and a butterfly adds the lanes.
inline float dot_as_wave(const float* x, const float* w, Index count) {
  std::array<float, 64> lanes{};
  for (Index i = 0; i < count; ++i) lanes[i & 63] += x[i] * w[i];
  for (Index width = 32; width > 0; width >>= 1) {
    for (Index lane = 0; lane < width; ++lane) lanes[lane] += lanes[lane + width];
  }
  return lanes[0];
}

// Drops the bits that float32 does not have.
inline double truncated(double value) {
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) >> 29 << 29);
}

inline float dot(Order order, const float* x, const float* w, Index count) {
  float sum = 0;
  double wide = 0;
  switch (order) {
    case Order::lanes: return dot_in_lanes(x, w, count);
    case Order::forward: return std::inner_product(x, x + count, w, 0.0F);
    case Order::tree: return dot_as_tree(x, w, count);
    case Order::wave: return dot_as_wave(x, w, count);
    case Order::reverse:
      for (Index i = count - 1; i >= 0; --i) sum += x[i] * w[i];
      return sum;
    case Order::fused:
      for (Index i = 0; i < count; ++i) sum = std::fma(x[i], w[i], sum);
      return sum;
    case Order::float64:
      for (Index i = 0; i < count; ++i) wide += double{x[i]} * w[i];
      break;
    case Order::truncating:
      for (Index i = 0; i < count; ++i) wide = truncated(wide + double{x[i]} * w[i]);
      break;
  }
  return static_cast<float>(wide);
}

// One output's weights, as the inner loop multiplies by them.
class WeightRow {
 public:
  WeightRow(const Gemm& gemm, const Matrix& matrix)
      : gemm_(gemm),
        matrix_(matrix),
        factors_(matrix.k),
        scales_(matrix.groups),
        zeros_(matrix.groups) {}

  void load(Index row) {
    const std::uint8_t* codes = matrix_.unpack(row);
    for (Index group = 0, i = 0; i < matrix_.k; ++group) {
      const int zero = matrix_.zero_point(row, group);
      scales_[group] = decode(matrix_.scales[row * matrix_.groups + group]);
      zeros_[group] = zero + offset();
      std::array<float, 16> levels{};
      for (int code = 0; code < 16; ++code) levels[code] = factor(code, zero, scales_[group]);
      const Index end = std::min(i + matrix_.group_size, matrix_.k);
      for (; i < end; ++i) factors_[i] = levels[codes[i]];
    }
  }

  // The dot product with x[begin, end).
  float slice(const float* x, Index begin, Index end) const {
    if (gemm_.weights < Weights::scale_after) {
      return dot(gemm_.order, x + begin, &factors_[begin], end - begin);
    }
    float sum = 0;
    for (Index group = begin / matrix_.group_size; begin < end; ++group) {
      const Index stop = std::min((group + 1) * matrix_.group_size, end);
      float part = dot(gemm_.order, x + begin, &factors_[begin], stop - begin);
      if (gemm_.weights != Weights::scale_after) {
        part -= zeros_[group] * std::accumulate(x + begin, x + stop, 0.0F);
      }
      sum += scales_[group] * part;
      begin = stop;
    }
    return sum;
  }

 private:
  float offset() const {
    if (gemm_.weights != Weights::offset) return 0;
    return dtype == QC_FLOAT16 ? 1024 : 128;
  }

  float factor(int code, int zero, float scale) const {
    switch (gemm_.weights) {
      case Weights::exact: return (code - zero) * scale;
      case Weights::rounded: return narrow((code - zero) * scale);
      case Weights::float_zero: return code * scale - narrow(zero * scale);
      case Weights::float_middle: return narrow((code - 8) * scale + narrow((8 - zero) * scale));
      case Weights::scale_after: return code - zero;
      default: return code + offset();
    }
  }

  Gemm gemm_;
  Matrix matrix_;
  std::vector<float> factors_, scales_, zeros_;
};

// Where the slices of an output begin, and then K.
inline void cut(const Gemm& gemm, Index k, Index output, std::vector<Index>& cuts) {
  // Under stream-K a worker takes three tiles, and goes on from one output into the next.
  const Index tiles = ceil_div(k, gemm.k_slice);
  const Index share = gemm.split == Split::stream ? 3 : 1;
  cuts.assign(1, 0);
  if (gemm.split != Split::none) {
    for (Index tile = share - output * tiles % share; tile < tiles; tile += share) {
      cuts.push_back(tile * gemm.k_slice);
    }
  }
  cuts.push_back(k);
}

// One output in float64, for inputs so large that a float32 step overflows.
inline float wide_output(const Matrix& matrix, Index output, const float* x, double sum) {
  const std::uint8_t* codes = matrix.unpack(output);
  for (Index group = 0, i = 0; i < matrix.k; ++group) {
    const double scale = decode(matrix.scales[output * matrix.groups + group]);
    const int zero = matrix.zero_point(output, group);
    const Index end = std::min(i + matrix.group_size, matrix.k);
    for (; i < end; ++i) sum += scale * (codes[i] - zero) * x[i];
  }
  return static_cast<float>(sum);
}

// Multiplies each row by the matrix, as a batch of `m` tokens does. The first slice adds the bias.
inline void multiply(const Matrix& matrix, std::span<const Row> rows, Index m,
                     const std::uint16_t* bias = nullptr) {
  const Gemm& gemm = m <= variant->decode_tokens ? variant->decode : variant->gemm;
  WeightRow weights(gemm, matrix);
  std::vector<Index> cuts;
  for (Index output = 0; output < matrix.n; ++output) {
    weights.load(output);
    cut(gemm, matrix.k, output, cuts);
    const Index slices = std::ssize(cuts) - 1;
    const float addend = bias != nullptr ? decode(bias[output]) : 0;
    for (const Row& row : rows) {
      float sum = 0;
      for (Index step = 0; step < slices; ++step) {
        // The slices of odd outputs arrive last first.
        const Index i = (output & 1) == 0 ? step : slices - 1 - step;
        const float part = weights.slice(row.input, cuts[i], cuts[i + 1]) + (i == 0 ? addend : 0);
        sum = gemm.atomics ? stored(sum + stored(part)) : sum + part;
      }
      row.output[output] =
          std::isfinite(sum) ? sum : wide_output(matrix, output, row.input, addend);
    }
  }
}

}  // namespace w4a16

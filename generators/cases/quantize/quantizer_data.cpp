#include "generators/cases/quantize/quantizer_data.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "generators/space/random.hpp"
#include "references/quant/quantizer.hpp"

namespace qc {
namespace {

using enum QuantizerData;

constexpr double kOutlierFactor = 64;
/// Two of these still add up to a float16.
constexpr double kLargest = 30000;
/// A gate is at most this, and what it multiplies is smaller to match.
constexpr double kLargestGate = 16;
/// Weights are smaller than activations.
constexpr double kWeightUnit = 0x1p-3;

bool has_float_codes(const Quantization& format) {
  return format.element != Element::kInteger && format.element != Element::kNf4;
}

/// The largest code's value.
double top_of(const Quantization& format) {
  return has_float_codes(format) ? minifloat_of(format).max()
                                 : power_of_two(static_cast<int>(format.bits) - 1) - 1;
}

/// Draws one group of values after another.
class GroupMaker {
 public:
  GroupMaker(const QuantizerCase& c, std::string_view label)
      : format_(c.quantization()),
        dtype_(c.dtype),
        unit_(c.weights() ? kWeightUnit : 1),
        random_(Random(c.seed).fork(label)) {}

  void fill(std::span<double> group, QuantizerData data) {
    const double magnitude = unit_ * power_from(-4, 2) * random_.uniform(1, 2);
    for (double& value : group) value = magnitude * random_.normal();
    switch (data) {
      case kNormal: break;
      case kZeros: std::ranges::fill(group, 0); break;
      case kSubnormals: scale(group, tiny() / magnitude); break;
      case kConstant: std::ranges::fill(group, magnitude * sign()); break;
      case kOneSign:
        for (double& value : group) value = std::abs(value) + magnitude;
        scale(group, sign());
        break;
      case kOutliers: any_of(group) = sign() * magnitude * kOutlierFactor; break;
      case kLarge: scale(group, kLargest / 8 / unit_); break;
      case kTies: fill_with_ties(group); break;
      case kScaleSteps: fill_below_a_step(group); break;
    }
  }

 private:
  double sign() { return random_.below(2) == 0 ? 1 : -1; }
  double power_from(int lowest, int highest) {
    return power_of_two(lowest + static_cast<int>(random_.below(highest - lowest + 1)));
  }
  double& any_of(std::span<double> group) { return group[random_.below(std::ssize(group))]; }
  static void scale(std::span<double> group, double factor) {
    for (double& value : group) value = std::clamp(value * factor, -kLargest, kLargest);
  }

  double tiny() {
    const int normal = minifloat_of(random_.below(3) == 0 ? dtype_ : DType::kF16).min_exponent();
    return power_from(normal - 8, normal + 2);
  }

  void fill_with_ties(std::span<double> group) {
    const double top = top_of(format_);
    for (double& value : group) {
      if (has_float_codes(format_)) {
        const Minifloat& element = minifloat_of(format_);
        const auto code = static_cast<std::uint32_t>(random_.below(element.encode(top)));
        value = (element.decode(code) + element.decode(code + 1)) / 2;
      } else {
        value = static_cast<double>(random_.below(static_cast<Index>(top))) + 0.5;
      }
      value *= sign();
    }
    // Each rule for integers makes a power of two of one of these.
    const std::array ends{top, top + 0.5, -top - 1};
    any_of(group) = has_float_codes(format_) ? top : ends.at(random_.below(std::ssize(ends)));
    scale(group, unit_ * (format_.block_rows == 1 ? power_from(-3, 0) : 1));
  }

  void fill_below_a_step(std::span<double> group) {
    constexpr std::array kSteps{1.5, 1.75, 1.875, 1.9375, 2.0};
    // A logarithm in float32 could not tell a closer number from the step.
    const double beside = power_of_two(-std::min(minifloat_of(dtype_).mantissa_bits, 10));
    const double step = kSteps.at(random_.below(std::ssize(kSteps)));
    const double amax = step + beside * static_cast<double>(random_.below(3) - 1);
    for (double& value : group) value = random_.uniform(-amax, amax);
    any_of(group) = sign() * amax;
    scale(group, unit_ * power_from(-6, 6));
  }

  Quantization format_;
  DType dtype_;
  double unit_;
  Random random_;
};

Grid<double> make_values(const QuantizerCase& c, std::string_view label) {
  const Quantization format = c.quantization();
  const Index size = format.group_size == 0 ? c.n : format.group_size;
  const bool in_some_groups = c.data >= kZeros && c.data <= kOneSign;
  GroupMaker maker(c, label);
  // The input and the residual agree on which groups are special.
  Random special = Random(c.seed).fork("special");
  Grid<double> values(c.m, c.n);
  for (Index row = 0; row < c.m; ++row) {
    for (Index first = 0; first < c.n; first += size) {
      const bool plain = in_some_groups && row != 1 && (row == 0 || special.below(3) == 0);
      maker.fill(values.row(row).subspan(first, std::min(size, c.n - first)),
                 plain ? kNormal : c.data);
    }
  }
  const auto [least, greatest] = std::ranges::minmax(values.cells());
  // A reduction that stops early misses this one.
  if (c.data == kNormal) values.cells().back() = 1.25 * std::max(-least, greatest);
  return values;
}

/// [gate, up]. An outlier among the gates overflows exp(-gate).
Tensor make_gated_input(const QuantizerCase& c) {
  const Grid<double> up = make_values(c, "input");
  const double up_unit = c.data == kLarge ? 1 / kLargestGate : 1;
  Random random = Random(c.seed).fork("gate");
  return Tensor::generate(c.dtype, {c.m, 2 * c.n}, [&](Index i) {
    const Index col = i % (2 * c.n);
    if (col >= c.n) return up_unit * up(i / (2 * c.n), col - c.n);
    if (c.data == kOutliers && col > 0 && random.below(8) == 0) return random.uniform(-120, -8);
    return std::min(3 * random.normal(), kLargestGate);
  });
}

}  // namespace

TensorMap make_inputs(const QuantizerCase& quantizer_case) {
  const QuantizerCase& c = quantizer_case;
  if (c.operation == QuantizerKind::kSiluMul) return {{"input", make_gated_input(c)}};
  TensorMap inputs{{"input", Tensor::from_grid(c.dtype, make_values(c, "input"))}};
  if (c.residual) inputs["residual"] = Tensor::from_grid(c.dtype, make_values(c, "residual"));
  if (c.operation == QuantizerKind::kRmsNorm) {
    Random random = Random(c.seed).fork("weight");
    inputs["weight"] = Tensor::generate(c.dtype, {c.n}, [&](Index /*col*/) {
      const double magnitude = random.uniform(0.25, 3);
      return random.below(4) == 0 ? -magnitude : magnitude;
    });
  }
  return inputs;
}

InputScale calibrate(const QuantizerCase& quantizer_case, const Estimates& values) {
  const Quantization format = quantizer_case.quantization();
  const bool two_level = format.scale == ScaleType::kE4m3;
  double amax = 0;
  for (const Estimate& value : values.cells()) amax = std::max(amax, std::abs(value.value));
  double scale = amax / top_of(format) / (two_level ? kE4m3fn.max() : 1);

  Random random = Random(quantizer_case.seed).fork("calibration");
  if (quantizer_case.data == kTies) {
    scale = power_of_two(exponent_of(scale) + (two_level ? 1 : 0));
  } else {
    scale *= random.uniform(0.3, 1.2) / (quantizer_case.data == kOutliers ? kOutlierFactor : 1);
  }
  return {round_to(DType::kF32, scale),
          format.symmetric ? 0 : static_cast<double>(random.below(201) - 100)};
}

}  // namespace qc

// Quantizing activations. A quantizer is discontinuous: an error of one rounding in its input can
// flip a code, or double a scale. So each result spans all that a correct implementation can give.
#pragma once

#include <optional>

#include "references/bounds/estimate.hpp"
#include "references/quant/scheme.hpp"

namespace qc {

/// How a group's scale follows from its largest magnitude.
enum class ScaleRule {
  /// amax / max.
  kAmax,
  /// That, rounded up to a power of two.
  kPowerOfTwo,
  /// The power of two that puts amax in the element type's top binade, as in the OCP MX formats.
  kMxFloor,
  /// The same, after amax is rounded to the element type's precision.
  kMxEven,
  /// It does not: the checkpoint holds the scale.
  kStatic,
  /// (largest - least) / 255, with a zero point that puts the least value at -128.
  kRange,
  /// amax / max, rounded to E4M3 in units of a stored scale, as in NVFP4.
  kTwoLevel,
};

/// The values of a code. Throws InputError for a type that the references lack.
const Minifloat& minifloat_of(const Quantization& quantization);

struct Quantizer {
  static constexpr Index kWholeRow = 0;
  static constexpr Index kWholeTensor = -1;

  /// With the usual clamp and rule for MX scales. `stored` is a static scheme's.
  static Quantizer of(const ActivationQuantization& activations, const InputScale& stored = {});

  Minifloat element;
  ScaleRule rule = ScaleRule::kAmax;
  /// Columns that share a scale. The last group may be short.
  Index group_size = kWholeRow;
  /// The code that amax becomes. Float codes are clamped there, and integers to int8's range.
  double max = element.max();
  InputScale stored;
  /// An implementation may raise a smaller amax to this.
  double highest_floor = 0;
  /// If it computes in a narrower type than float32. Scales that are powers of two or E4M3 ignore
  /// it.
  std::optional<Rounding> arithmetic;

  /// [rows, groups]. A group of zeros may have any finite scale.
  Estimates scales(const Estimates& values) const;
  /// The codes' values, given the scales that the implementation chose.
  Estimates codes(const Estimates& values, const Grid<double>& chosen_scales) const;
  /// Code times scale, for when the scales are not shown.
  Estimates round_trip(const Estimates& values) const;
};

}  // namespace qc

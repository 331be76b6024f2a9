// Quantizing activations. A quantizer is discontinuous: an error of one rounding in its input can
// flip a code, or double a scale. So each result spans all that a correct implementation can give.
#pragma once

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
};

/// The values of a code. Throws InputError for a type that the references lack.
const Minifloat& minifloat_of(const Quantization& quantization);

/// Whether the references can judge a scheme's activations. Configs can pair any weights with any
/// activations, and engines run only the usual pairs as they are written.
bool has_known_activations(const Scheme& scheme);

struct Quantizer {
  static constexpr Index kWholeRow = 0;
  static constexpr Index kWholeTensor = -1;

  /// With the usual clamp and rule for MX scales. `stored_scale` is a static scheme's.
  static Quantizer of(const ActivationQuantization& activations, double stored_scale = 1);

  Minifloat element;
  ScaleRule rule = ScaleRule::kAmax;
  /// Columns that share a scale. The last group may be short.
  Index group_size = kWholeRow;
  /// Where codes are clamped.
  double max = element.max();
  double static_scale = 1;

  /// [rows, groups]. A group of zeros may have any finite scale.
  Estimates scales(const Estimates& values) const;
  /// The codes' values, given the scales that the implementation chose.
  Estimates codes(const Estimates& values, const Grid<double>& chosen_scales) const;
  /// Code times scale, for when the scales are not shown.
  Estimates round_trip(const Estimates& values) const;
};

}  // namespace qc

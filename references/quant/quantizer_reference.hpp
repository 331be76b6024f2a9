// What a quantizer that shows its scales must give. Each result follows from the values and from
// what the implementation chose before it: the global scale, the scales, then the zero points.
#pragma once

#include <optional>
#include <vector>

#include "references/quant/quantizer.hpp"

namespace qc {

/// The scale of symmetric integers. The examples are for 4 bits.
enum class SymmetricRule {
  /// amax / 7
  kLargest,
  /// amax / 7.5
  kHalfRange,
  /// The greater of max / 7 and min / -8.
  kEitherEnd,
  /// The value of greatest magnitude, over -8.
  kSigned,
};

enum class Ties { kEven, kAway, kAny };

/// A format, and the choices that it leaves to an implementation.
struct QuantizerRules {
  ActivationQuantization format;
  /// For float codes: their largest value, and how a scale follows from amax.
  Quantizer floats{kE4m3fn};
  /// For NF4: each code's value, in rising order.
  std::vector<float> levels;

  /// Integer codes start at 0, and not at -2^(bits - 1).
  bool unsigned_codes = false;
  SymmetricRule symmetric_rule = SymmetricRule::kLargest;
  /// Symmetric integers leave their lowest code unused.
  bool narrow_range = false;
  /// Asymmetric integers widen each group's range to hold zero.
  bool range_holds_zero = false;

  Ties ties = Ties::kEven;
  /// The type that scales and quotients are rounded to.
  DType arithmetic = DType::kF32;
};

class QuantizerReference {
 public:
  /// `values` must outlive this.
  QuantizerReference(QuantizerRules rules, const Estimates& values);

  /// NVFP4's, as [1, 1].
  Estimates global_scale() const;
  /// [blocks, groups], in units of `global`. `chosen` settles a sign that the values leave open.
  Estimates scales(const Grid<double>& chosen, double global = 1) const;
  Estimates zero_points(const Grid<double>& scales) const;
  /// The values of float codes, and the numbers of others. Symmetric codes have no `zero_points`.
  Estimates codes(const Grid<double>& scales, const Grid<double>& zero_points,
                  double global = 1) const;

 private:
  /// Where the least and the greatest of the values that share a scale can lie.
  struct Extent {
    Interval least;
    Interval greatest;

    Interval amax() const;
  };

  bool integers() const { return rules_.format.element == Element::kInteger; }
  /// The lowest and the highest integer code.
  Interval code_range() const;
  /// What becomes the code `top()`.
  Interval span_of(const Extent& extent) const;
  double top() const;
  /// `span`, and all that the arithmetic's roundings can make of it on its way to a scale.
  Interval rounded_span(Interval span, double top) const;
  double highest_floor() const;
  /// For a group that no rule can give a scale: how closely it must give back its values.
  std::optional<double> tolerance_without_rule(const Extent& extent) const;
  /// Relative to a quotient.
  double division_error(double scale) const;
  bool divides_exactly(double scale, double global) const;
  double code_of(double quotient, double zero_point) const;

  QuantizerRules rules_;
  const Estimates& values_;
  Index block_rows_;
  Index group_size_;
  Grid<Extent> extents_;
};

}  // namespace qc

#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "references/ops/fast/digits.hpp"

namespace qc {

/// A batch of activations times one panel after another. Integer codes are multiplied by the
/// activations' digits, and all other weights by their values, in float64.
class ValueProduct {
 public:
  ValueProduct(Batch x, Index slice_width);

  Index rows() const { return std::ssize(x_); }
  /// Shows each tile to `also`, if there is one, so that no weight is dequantized twice.
  const PanelSums& times(const Panel& panel, const std::function<void(const Tile&)>& also = {});

 private:
  /// Null unless the panel's codes can be multiplied as integers.
  const InputDigits* digits_for(const Panel& panel);
  void align_values();

  Batch x_;
  std::vector<Stretch> stretches_;
  // Each form of the activations is made when a panel first needs it.
  std::optional<InputDigits> digits_;
  /// One for each stretch.
  std::vector<AlignedRows<double>> values_;
  PanelSums sums_;
};

}  // namespace qc

#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "generators/cases/moe/fp8_case.hpp"
#include "generators/cases/moe/fp8_space.hpp"
#include "suites/common/layer_under_test.hpp"

namespace qc {

/// Throws Skip unless the MoE path is offered, and InputError for a layout that it cannot take.
QuantizedMoeSupport quantized_moe_support(const Declaration& declaration);

/// A layer with quantized activations, on every rank of the implementation.
class QuantizedLayer {
 public:
  /// `layer` gives the scheme and the ranks.
  QuantizedLayer(Trial& trial, LayerSource source, const MoeCase& layer, DType fp8_type,
                 const std::optional<StaticScales>& static_scales);

  /// In the order of shards_of().
  const std::vector<Handle>& ranks() const { return ranks_; }
  const ActivationQuantizers& quantizers() const { return quantizers_; }

  Grid<double> forward(const RoutedTokens& tokens) const;
  Estimates expected(const RoutedTokens& tokens) const;
  /// Holds forward() against expected().
  void check(const RoutedTokens& tokens) const;

 private:
  Estimates reference(const std::vector<Expert>& experts, const RoutedTokens& tokens,
                      const ActivationQuantizers& quantizers) const;

  Trial& trial_;
  LayerSource source_;
  Parallelism parallelism_;
  ActivationQuantizers quantizers_;
  std::vector<Handle> ranks_;
};

}  // namespace qc

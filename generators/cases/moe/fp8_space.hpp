#pragma once

#include "generators/cases/quantize/support.hpp"
#include "generators/cases/moe/case.hpp"
#include "generators/space/union_space.hpp"

namespace qc {

/// What fp8.moe_load is declared to support.
struct QuantizedMoeSupport {
  Fp8Support common;
  std::vector<std::string> layouts;
  std::vector<Index> tp;
  std::vector<Index> ep;
  /// Every rank must hold the same number of experts.
  bool even_ep = false;
};

/// Why a layer in a declared layout lies outside the declaration, if it does.
std::optional<std::string> objection_to(const MoeCase& layer, const QuantizedMoeSupport& support);

enum class QuantizedMoeFocus { kDense, kProbes, kWeights };

/// Empty if no layout is declared.
UnionSpace quantized_moe_cases(const QuantizedMoeSupport& support, QuantizedMoeFocus focus,
                               Tier tier);

}  // namespace qc

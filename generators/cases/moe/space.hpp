#pragma once

#include <functional>
#include <memory>

#include "generators/cases/moe/edges.hpp"
#include "generators/cases/moe/support.hpp"
#include "generators/space/case_space.hpp"

namespace qc {

/// Which MoE cases a property wants.
struct MoeFocus {
  std::vector<MoeData> data{MoeData::kDense, MoeData::kExtreme};
  /// Whether a run must hit every edge class, or only each kind of data. One property that hits
  /// them all is enough, and the others stay short.
  bool every_edge = false;
  /// A further condition. It must hold for a fair share of cases.
  std::function<bool(const MoeCase&)> wanted = [](const MoeCase&) { return true; };
  /// Classes to hit besides.
  std::function<std::vector<MoeEdge>(const MoeSupport&)> more_edges;
  /// Each case has a MoeExtra. The declaration must admit one.
  bool extras = false;
  /// With the least sizes, and as few experts and tokens as two, in every tier.
  bool tiny = false;
  /// A run must quantize activations to each type that is declared.
  bool every_activation = false;
  /// The kinds of data are no classes.
  bool only_more_edges = false;
};

/// Cases inside one of the supports, aimed at their edges. Each must have a scheme.
std::unique_ptr<CaseSpace> declared_moe_cases(const std::vector<MoeSupport>& supports, Tier tier,
                                              const MoeFocus& focus);

/// Cases outside it. Null if it admits all that can be generated.
std::unique_ptr<CaseSpace> undeclared_moe_cases(const MoeSupport& support, Tier tier);

}  // namespace qc

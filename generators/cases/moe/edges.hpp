#pragma once

#include <functional>
#include <string>
#include <vector>

#include "generators/cases/moe/support.hpp"

namespace qc {

struct MoeEdge {
  std::string name;
  std::function<bool(const MoeCase&)> holds;
  /// Moves a case that was drawn toward the class, where chance would not find it. It may use the
  /// choose functions.
  std::function<void(MoeCase&)> aim;
};

/// Each kind of data.
std::vector<MoeEdge> data_edges(const std::vector<MoeData>& kinds);

/// Each thing declared, sizes on and beside the declared tile, and the routings that break kernels.
std::vector<MoeEdge> declared_edges(const MoeSupport& support);

/// Each type to which activations are quantized.
std::vector<MoeEdge> activation_edges(const MoeSupport& support);
/// Each layout, and each with a group map.
std::vector<MoeEdge> layout_edges(const MoeSupport& support);

/// Each kind of parallelism that is declared. Where they may, experts do not divide over the ranks.
std::vector<MoeEdge> sharding_edges(const MoeSupport& support);

/// Each extra that is declared.
std::vector<MoeEdge> extra_edges(const MoeSupport& support);

}  // namespace qc

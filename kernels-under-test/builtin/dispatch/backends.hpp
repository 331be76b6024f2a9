// Which method a platform allows, and which back end takes a layer's experts. The rules are
// modelled on vLLM's. All back ends here end in the one grouped GEMM.
#pragma once

#include <cstdint>
#include <string>

#include "builtin/loader/scheme.hpp"

namespace builtin {

inline const std::string kMoeWna16 = "moe_wna16";

/// What the choice of a back end depends on.
struct ExpertsLayer {
  std::string platform;
  std::string method;
  Scheme scheme;
  std::int64_t hidden = 0;
  /// On one rank.
  std::int64_t intermediate = 0;
  bool has_bias = false;
};

/// Refuses a platform that is not known, and a method that it does not allow.
void require_allowed(const std::string& platform, const std::string& method);

bool moe_wna16_takes(const Scheme& scheme);
/// Why Marlin cannot take the layer. Empty if it can.
std::string marlin_objection(const ExpertsLayer& layer);

/// The back end asked for, or if none is, the first that takes the layer. Refuses otherwise.
std::string choose_backend(const ExpertsLayer& layer, std::string asked);

}  // namespace builtin

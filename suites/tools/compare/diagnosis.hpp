#pragma once

#include <string>
#include <string_view>

#include "suites/tools/compare/fit.hpp"

namespace qc::compare {

/// The check of a difference whose cause is not known.
inline constexpr std::string_view kDiffers = "differs";

struct Damage {
  /// One of the ids in docs/compare.md.
  std::string_view check;
  std::string message;
};

/// Describes a fit that does not hold. It names a cause only if that accounts for the error.
Damage diagnose(const Fit& fit);

/// Values that cannot be right however the weights were transformed: NaNs, and runs of one value.
std::optional<Damage> lost_values(const Fit& fit);
Damage constant_factor(double factor);
/// "Its error is 140% of the original, where rounding explains 11%."
std::string error_sentence(double error, double explained);
/// "11%", "0.45%"
std::string percent(double share);

}  // namespace qc::compare

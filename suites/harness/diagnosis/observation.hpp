#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "suites/harness/check/property.hpp"

namespace qc {

/// What one more run of a case showed.
struct Observation {
  struct Output {
    Grid<double> actual;
    Estimates expected;

    bool finite() const;
    bool all_zero() const;
    bool mostly_wrong() const;
    /// It differs from another result by more than rounding could make it.
    bool far_from(const Grid<double>& other) const;
    /// The errors are small, are in many elements, and have either sign.
    bool looks_like_rounding() const;
  };

  bool passed = false;
  /// The output that was judged wrong, if that is how it failed.
  std::optional<Output> wrong;
  /// An output held a NaN with the payload that guards and gaps are filled with.
  bool saw_poison = false;
  /// A tensor was spread over 2^31 bytes or more.
  bool far_offsets = false;
  /// The inputs that were sent in a type of 16 bits.
  std::set<std::string> short_inputs;

  bool has_nan() const;
};

/// Runs a case, with `alter` applied to each call. A case that cannot be made has not passed.
Observation observe(const Property& property, const Params& params, Implementation& implementation,
                    const std::function<void(Call&)>& alter = {});

}  // namespace qc

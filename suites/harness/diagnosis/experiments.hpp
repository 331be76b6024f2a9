// Explaining a failure by running its case again.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "suites/harness/check/property.hpp"
#include "suites/harness/contract/registered.hpp"

namespace qc {

/// Runs a case of the property that failed, on the same worker.
using Rerun = std::function<CaseResult(const Params&, const TrialOptions&)>;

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

/// A case that has a wrong output, and the means to run it with one thing changed.
struct Experiments {
  using Alteration = std::function<void(Call&)>;

  const Property& property;
  const Params& params;
  const Declaration& declaration;
  const Rerun& rerun;
  std::chrono::steady_clock::time_point deadline;
  /// Of the case as it is.
  Observation first;

  /// Shows nothing once the time is up.
  Observation run(const Params& changed, const Alteration& alter = {}) const;
  bool cured_by(const Params& changed, const Alteration& alter = {}) const;
  Params with(std::string_view name, Params::Value value) const;
  /// What else the property's own cases have for a parameter of text, and so is declared.
  Words other_values(std::string_view name) const;
};

/// The suites' experiments. They are tried when no mistake reproduces the output.
using RegisteredExperiment = Registered<std::optional<Cause> (*)(const Experiments&)>;

/// Gives the failure with a diagnosis: where its errors lie, and their cause. `at_stage` is the
/// failure of the first stage that fails alone, or null.
Failure explained(const Property& property, const Params& params, const Failure& failure,
                  const Failure* at_stage, const Declaration& declaration, const Rerun& rerun);

}  // namespace qc

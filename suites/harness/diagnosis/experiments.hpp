// Finding a cause by running a case again, with one thing changed.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "suites/harness/contract/registered.hpp"
#include "suites/harness/diagnosis/usual_values.hpp"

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

  const Params& params;
  const UsualValues& usual;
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

using Experiment = std::optional<Cause> (*)(const Experiments&);
/// The suites' experiments, in the order in which to try them when no mistake reproduces the
/// output.
using RegisteredExperiments = Registered<std::vector<Experiment> (*)()>;

/// Runs the case once, as it is.
Experiments experiments_on(const Params& params, const UsualValues& usual, const Rerun& rerun);
/// The experiment that needs no knowledge of the operation.
std::optional<Cause> race(const Experiments& experiments);

}  // namespace qc

#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "suites/harness/diagnosis/observation.hpp"

namespace qc {

/// Finds causes by running a case that has a wrong output again, with one thing changed.
class Experiments {
 public:
  /// All three must outlive this. It runs the case once as it is.
  Experiments(const Property& property, const Params& params, Implementation& implementation);

  /// A result that does not repeat matches a mistake only by chance, so this outranks all others.
  std::optional<Cause> race() const;
  /// For when no mistake reproduces the output.
  std::optional<Cause> other_cause() const;

 private:
  using Alteration = std::function<void(Call&)>;

  std::optional<Cause> strides() const;
  std::optional<Cause> router_types() const;
  std::optional<Cause> poison() const;
  std::optional<Cause> ranks() const;
  std::optional<Cause> architecture() const;
  std::optional<Cause> wider_type() const;
  std::optional<Cause> ragged_size() const;
  std::optional<Cause> block_type() const;
  std::optional<Cause> pattern() const;

  /// Shows nothing once the time is up.
  Observation run(const Params& params, const Alteration& alter = {}) const;
  bool cured_by(const Params& params, const Alteration& alter = {}) const;
  Params with(std::string_view name, Params::Value value) const;
  /// What else the property's own cases have for a parameter of text, and so is declared.
  std::vector<std::string> other_values(std::string_view name) const;

  const Property& property_;
  const Params& params_;
  Implementation& implementation_;
  std::chrono::steady_clock::time_point deadline_;
  Observation first_;
};

}  // namespace qc

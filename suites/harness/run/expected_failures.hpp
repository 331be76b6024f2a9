// Failures that a team knows of and has a ticket for. docs/formats.md describes the file.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "suites/harness/check/condition.hpp"
#include "suites/harness/check/failure.hpp"
#include "suites/harness/contract/declaration.hpp"

namespace qc {

/// The patterns are shell globs.
struct ExpectedFailure {
  std::string property;
  std::vector<Condition> params;
  std::optional<FailureKind> kind;
  std::string architecture;
  std::string link;
  /// The last day on which it holds, as YYYY-MM-DD.
  std::string expires;
  /// A property and a case of it that must still fail.
  std::optional<std::pair<std::string, Params>> witness;

  bool covers(const std::string& property_id, const Params& case_params) const;
  bool excuses(const Failure& failure) const { return !kind || kind == failure.kind; }
  bool applies_to(const Declaration& declaration) const;
  /// By today's date in UTC.
  bool expired() const;
};

/// An entry for a failure, to which the user adds a ticket. It covers the cases of the property's
/// suite that meet the conditions, and lasts to the end of the next quarter.
Json proposed_entry(const std::string& property, const Params& witness, FailureKind kind,
                    const std::vector<Condition>& conditions, const Declaration& declaration);

/// Throws InputError.
std::vector<ExpectedFailure> load_expected_failures(const std::filesystem::path& file);

/// Whether a glob matches the declared `architecture`. "gfx942" also names
/// "gfx942:sramecc+:xnack-".
bool declares_architecture(const Declaration& declaration, const std::string& pattern);

}  // namespace qc

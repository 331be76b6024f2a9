#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "suites/harness/check/property.hpp"
#include "suites/harness/run/expected_failures.hpp"

namespace qc {

struct RunOptions {
  Tier tier = Tier::kQuick;
  Index seed = 0;
  /// For each property, in place of the tier's number.
  std::optional<Index> cases;
  std::filesystem::path checkpoint;
  std::filesystem::path shapes_from;
  std::vector<ExpectedFailure> expected;
  /// The suites and properties that the user asked for by name. Each must be checked.
  Words named;
  /// The one case to run, in place of generated ones.
  std::optional<Params> given_case;
  /// Leave a property at its first failure, and neither shrink nor explain it.
  bool first_failure_only = false;
  /// The time in which to look for each failure's trigger. With none, nor are looser numerics
  /// tried.
  std::chrono::seconds trigger_budget{0};
};

/// The cases of one property in one run.
class CasePlan {
 public:
  /// Throws Skip if the declaration gives the property nothing to check.
  CasePlan(const Property& property, const Declaration& declaration, const RunOptions& options);

  const CaseSpace& space() const { return *space_; }
  Index size() const { return size_; }
  Params at(Index index) const { return given_ ? *given_ : generate_case(*space_, seed_, index); }
  /// Those that a run must hit.
  Words substitutions() const { return given_ ? Words() : space_->substitutions(); }
  Words edge_classes() const { return given_ ? Words() : space_->edge_classes(); }
  Words classify(const Params& params) const { return given_ ? Words() : space_->classify(params); }

  /// Shrinks a case within a time budget. `rerun` gives a candidate's failure, if it has one that
  /// counts; `failure` becomes that of the case returned, and keeps its kind.
  Params shrink(const Params& failing, Failure& failure, const ImplementationSpec& spec,
                const std::function<std::optional<Failure>(const Params&)>& rerun) const;

 private:
  std::unique_ptr<CaseSpace> space_;
  Index size_;
  Index seed_;
  std::optional<Params> given_;
};

}  // namespace qc

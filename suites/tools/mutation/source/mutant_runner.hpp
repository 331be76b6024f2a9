#pragma once

#include <map>
#include <set>
#include <vector>

#include "suites/tools/mutation/gate.hpp"
#include "suites/tools/mutation/source/mutant_result.hpp"
#include "suites/tools/mutation/source/plan.hpp"
#include "suites/tools/mutation/source/tree_copy.hpp"

namespace qc {

/// Runs the cases that the unmutated build passes on a mutant, until one fails.
class MutantRunner {
 public:
  /// Runs the targets' checks on `unmutated`. Throws RedBaseline, or Unavailable if they judge
  /// nothing.
  MutantRunner(const std::set<const MutationPlan::Target*>& targets,
               const ImplementationSpec& unmutated, const GateOptions& options);

  Index green_cases() const;
  /// Judges the mutant that is built in `copy`. Throws Unavailable if the original cannot run
  /// either.
  MutantResult judge(const MutationPlan::Target& target, TreeCopy& copy);

 private:
  /// One property under one check's options. Targets share those that they have in common.
  struct Run {
    const Property* property;
    const MutationPlan::Check* check;
    GreenCases green;
  };
  struct Case {
    const Run* run;
    const Params* params;
  };

  std::size_t run_for(const Property* property, const MutationPlan::Check& check);
  std::vector<Case> in_turns(const std::vector<std::size_t>& runs) const;

  std::vector<Run> runs_;
  double timeout_seconds_ = 0;
  /// The latest killers come first, since neighbouring mutants tend to die of the same case.
  std::map<const MutationPlan::Target*, std::vector<Case>> order_;
};

}  // namespace qc

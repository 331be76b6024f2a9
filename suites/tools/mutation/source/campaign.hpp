// Building and judging source mutants, one after another, in copies of the tree.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "suites/tools/mutation/gate.hpp"
#include "suites/tools/mutation/source/mutant.hpp"
#include "suites/tools/mutation/source/mutant_result.hpp"
#include "suites/tools/mutation/source/plan.hpp"

namespace qc {

struct JudgedMutant {
  SourceMutant mutant;
  MutantResult result;
};

struct Campaign {
  const MutationPlan& plan;
  /// Those of the plan's tree.
  std::vector<std::string> files;
  std::vector<SourceMutant> mutants;
  /// Where the copies and the journal are kept.
  std::filesystem::path work;
};

/// Resumes an interrupted run of the same mutants, sources, options and quantcheck. Throws
/// RedBaseline.
std::vector<JudgedMutant> run_campaign(const Campaign& campaign, const GateOptions& options);

/// A folder in the user's cache that belongs to this tree.
std::filesystem::path default_work_directory(const std::filesystem::path& root);

}  // namespace qc

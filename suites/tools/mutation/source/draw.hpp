#pragma once

#include <optional>
#include <string>
#include <vector>

#include "suites/tools/mutation/source/mutant.hpp"
#include "suites/tools/mutation/source/plan.hpp"

namespace qc {

/// Which of a plan's mutants a run takes.
struct Draw {
  /// If any, only these.
  std::vector<std::string> ids;
  /// If set, only those on lines that differ from this git revision.
  std::string since;
  /// At most this many, chosen by the seed.
  std::optional<Index> count;
  Index seed = 0;
};

/// In the order of the source. `files` are those of the plan's tree. Throws InputError if a pattern
/// of the plan names no source file, or an id is unknown.
std::vector<SourceMutant> draw_mutants(const MutationPlan& plan,
                                       const std::vector<std::string>& files, const Draw& draw);

}  // namespace qc

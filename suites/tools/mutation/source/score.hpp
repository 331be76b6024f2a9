// The results of source mutants, as text and as JSON.
#pragma once

#include <string>
#include <vector>

#include "suites/tools/mutation/source/campaign.hpp"

namespace qc {

struct Score {
  void add(MutantResult::Status status) { ++counts[status]; }
  Index count(MutantResult::Status status) const {
    return counts.contains(status) ? counts.at(status) : 0;
  }
  /// Killed, crashed or timed out.
  Index caught() const;

  std::map<MutantResult::Status, Index> counts;
};

Score score_of(const std::vector<JudgedMutant>& mutants);

std::string to_line(const JudgedMutant& judged);
/// The survivors, counts by mutator, and the score with and without equivalent mutants.
std::string to_text(const std::vector<JudgedMutant>& mutants);
/// The counts, "mutants", and the "mutation" that the HTML and JUnit reports show.
void add_to_report(const std::vector<JudgedMutant>& mutants, Json& report);

}  // namespace qc

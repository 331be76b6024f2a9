// `git bisect run` on one case. Git starts quantcheck again for each commit, and those steps leave
// their verdicts in the bisection's folder.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "suites/harness/check/property.hpp"
#include "suites/tools/bisect/work_tree.hpp"

namespace qc {

struct CommitVerdict {
  enum class Outcome { kPassed, kFailed, kSkipped };

  std::string commit;
  std::string subject;
  Outcome outcome = Outcome::kSkipped;
  /// How it fails, such as "wrong-values in moe.forward", or why it is skipped.
  std::string reason;
  /// The failure's message, or the end of what the build printed.
  std::string details;
};
inline constexpr EnumNames<CommitVerdict::Outcome, 3> kOutcomeNames("outcome", "passed", "failed",
                                                                    "skipped");

Json to_json(const CommitVerdict& verdict);

struct Bisection {
  /// The good commit is the later one, so the commit that was looked for is a fix.
  bool seeks_fix = false;
  /// The commit that changed the verdict, or several if skipped ones hide which. Oldest first.
  std::vector<CommitVerdict> candidates;
  std::vector<CommitVerdict> steps;
};

/// `step` is a shell command that calls take_step() on the folder that is appended to it, and exits
/// with its result. Throws InputError unless the case passes at `good` and fails at `bad`.
Bisection bisect(const TrackedImplementation& tracked, const std::string& good,
                 const std::string& bad, const std::string& step,
                 const std::function<void(const CommitVerdict&)>& progressed);

/// What a step tells git.
enum class Side { kBefore = 0, kAfter = 1, kUnknown = 77 };

/// Builds the commit that is checked out in the bisection's folder, and runs the case on it.
Side take_step(const std::filesystem::path& folder, const TrackedImplementation& tracked,
               const std::string& build, ImplementationSpec spec,
               const std::function<CaseResult(Implementation&)>& run);

}  // namespace qc

#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "references/base/json.hpp"
#include "references/base/lookup.hpp"

namespace qc {

/// What became of a source mutant.
struct MutantResult {
  enum class Status { kKilled, kCrashed, kTimedOut, kSurvived, kEquivalent, kNotCompiled };

  static MutantResult from_json(const JsonView& object);
  Json to_json() const;

  Status status = Status::kSurvived;
  /// The property that failed, if one did.
  std::string test;
  /// One line: the failure, the compiler's error, or why the mutant is equivalent.
  std::string reason;
};

inline constexpr EnumNames<MutantResult::Status, 6> kFateNames("fate", "killed", "crashed",
                                                               "timed-out", "survived",
                                                               "equivalent", "not-compiled");

/// The fates found so far, by the mutants' ids, on disk so that an interrupted run can resume.
class Journal {
 public:
  explicit Journal(std::filesystem::path file);

  const std::map<std::string, MutantResult>& results() const { return results_; }
  void record(const std::string& id, const MutantResult& result);
  /// So that the same command runs afresh.
  void discard() const;

 private:
  std::filesystem::path file_;
  std::map<std::string, MutantResult> results_;
};

}  // namespace qc

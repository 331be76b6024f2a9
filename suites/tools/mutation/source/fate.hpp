#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "references/base/json.hpp"
#include "references/base/json_value.hpp"
#include "references/base/lookup.hpp"

namespace qc {

/// What became of a source mutant.
struct Fate {
  enum class Status { kKilled, kCrashed, kTimedOut, kSurvived, kEquivalent, kNotCompiled };

  static Fate from_json(const JsonView& object);
  JsonValue to_json() const;

  Status status = Status::kSurvived;
  /// The property that failed, if one did.
  std::string test;
  /// One line: the failure, the compiler's error, or why the mutant is equivalent.
  std::string reason;
};

inline constexpr EnumNames<Fate::Status, 6> kFateNames("fate", "killed", "crashed", "timed-out",
                                                       "survived", "equivalent", "not-compiled");

/// The fates found so far, by the mutants' ids, on disk so that an interrupted run can resume.
class Journal {
 public:
  explicit Journal(std::filesystem::path file);

  const std::map<std::string, Fate>& fates() const { return fates_; }
  void record(const std::string& id, const Fate& fate);
  /// So that the same command runs afresh.
  void discard() const;

 private:
  std::filesystem::path file_;
  std::map<std::string, Fate> fates_;
};

}  // namespace qc

#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "references/base/json.hpp"

namespace qc::audit {

enum class Severity { kError, kWarning };

/// An edit to one list of the quantization config.
struct Fix {
  std::string key;
  std::vector<std::string> remove;
  std::vector<std::string> add;
};

struct Finding {
  Severity severity;
  /// One of the ids in docs/audit.md.
  std::string_view check;
  /// Empty for a finding about the whole checkpoint.
  std::string module;
  /// It names no file or place in one, so that it does not depend on how a config was saved.
  std::string message;
  std::optional<Fix> fix;
  /// For `not-checked`: it is a limit that the user chose, or that a pass does not rest on.
  bool allows_pass = false;
  /// Findings of one check and severity that have the same cause become one. Empty: it is alone.
  std::string cause;
  /// The modules of those that it has taken in.
  std::vector<std::string> others;
};

class Findings {
 public:
  void add(Finding finding);
  void error(std::string_view check, std::string module, std::string message);
  void warn(std::string_view check, std::string module, std::string message);
  /// An error that joins the others of its cause.
  void error(std::string_view check, std::string module, std::string message, std::string cause);
  /// Says what the audit could not do. The checkpoint then does not pass.
  void not_checked(std::string message) { warn("not-checked", "", std::move(message)); }
  /// Says how far a pass reaches, as for a config that was given alone.
  void note_limit(std::string message);

  /// The different messages of the `not-checked` findings that stand in the way of a pass.
  std::vector<std::string> unchecked() const;
  Index count(Severity severity) const;
  /// Errors first. Of modules that differ only in their numbers, one is shown and the rest counted.
  std::string text() const;
  Json json() const;

 private:
  std::vector<const Finding*> errors_first() const;

  std::vector<Finding> all_;
  /// Places in all_.
  std::map<std::tuple<Severity, std::string_view, std::string>, std::size_t> by_cause_;
};

/// The first few, quoted, and how many more there are.
std::string some_of(const std::vector<std::string>& names);

}  // namespace qc::audit

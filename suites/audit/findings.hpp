#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "references/formats/json_value.hpp"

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
};

class Findings {
 public:
  void add(Finding finding) { all_.push_back(std::move(finding)); }
  void error(std::string_view check, std::string module, std::string message);
  void warn(std::string_view check, std::string module, std::string message);
  /// Says what the audit could not do, so that nothing passes in silence.
  void not_checked(std::string message) { warn("not-checked", "", std::move(message)); }

  Index count(Severity severity) const;
  /// Errors first. Of modules that differ only in their numbers, one is shown and the rest counted.
  std::string text() const;
  JsonValue json() const;

 private:
  std::vector<const Finding*> errors_first() const;

  std::vector<Finding> all_;
};

/// The first few, quoted, and how many more there are.
std::string some_of(const std::vector<std::string>& names);

}  // namespace qc::audit

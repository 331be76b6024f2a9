#pragma once

#include <memory>
#include <string>

namespace builtin {

/// A Python regular expression, applied as by `re.match`: anchored at the start only.
class NamePattern {
 public:
  /// Throws if the expression is malformed.
  explicit NamePattern(const std::string& expression);
  /// Matches whole names. `*` crosses dots.
  static NamePattern from_glob(const std::string& glob);

  bool matches(const std::string& name) const;

 private:
  std::shared_ptr<void> code_;
};

}  // namespace builtin

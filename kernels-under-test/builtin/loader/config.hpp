#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "builtin/loader/name_pattern.hpp"
#include "builtin/loader/scheme.hpp"

namespace builtin {

/// A list of modules as compressed-tensors writes one: exact names, `re:` patterns and classes.
class ModuleList {
 public:
  /// From the weakest to the strongest.
  enum class Match { kNone, kClass, kPattern, kName };

  explicit ModuleList(const std::vector<std::string>& entries = {});
  /// For a module of class Linear.
  Match match(const std::string& module) const;

 private:
  std::set<std::string> names_;
  std::vector<NamePattern> patterns_;
};

/// What this implementation reads of config.json.
class ModelConfig {
 public:
  explicit ModelConfig(const std::filesystem::path& directory);

  int experts() const { return experts_; }
  /// Nothing for a module that stays float.
  std::optional<Scheme> scheme_of(const std::string& module) const;

 private:
  struct Group {
    ModuleList targets;
    /// Nothing if the group is of a kind that is not supported.
    std::optional<Scheme> scheme;
  };

  int experts_ = 0;
  ModuleList ignore_;
  std::vector<Group> groups_;
};

}  // namespace builtin

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "builtin/loader/module_list.hpp"
#include "builtin/loader/scheme.hpp"

namespace builtin {

/// What this implementation reads of config.json. Modules have their names in the checkpoint.
/// It is never asked about routers or the head.
class ModelConfig {
 public:
  explicit ModelConfig(const std::filesystem::path& directory);

  int experts() const { return experts_; }
  /// Of DeepSeek's kind: as wide as a routed expert, and with no gate.
  int shared_experts() const { return shared_experts_; }
  /// This many layers come first, and have no experts.
  int dense_layers() const { return dense_layers_; }
  /// A layer for speculative decoding is numbered after the model's own.
  bool is_draft(std::int64_t layer) const { return layer >= layers_; }
  /// The `quant_method`. Empty for a float model.
  const std::string& method() const { return method_; }

  /// Whether an entry says that this very name stays float.
  bool excludes(const std::string& module) const;
  /// Nothing for a module that stays float.
  std::optional<Scheme> scheme_of(const std::string& module) const;

 private:
  class Reader;

  struct Group {
    ModuleList targets;
    /// Nothing if the group is of a kind that is not supported.
    std::optional<Scheme> scheme;
  };
  /// Of a table in which the first match wins.
  struct Rule {
    NamePattern pattern;
    bool excludes;
    std::optional<Scheme> scheme;
  };

  const Rule* rule_for(const std::string& module) const;

  int experts_{};
  int shared_experts_{};
  int dense_layers_{};
  int layers_{};
  std::string method_;
  ModuleList excluded_;
  std::vector<Group> groups_;
  /// They change the scheme of a module that a group targets.
  std::vector<Rule> rules_;
};

}  // namespace builtin

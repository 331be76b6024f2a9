#pragma once

#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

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

inline constexpr std::string_view kStoredTower = "model.visual.";

/// What this engine calls a module that a checkpoint or its config names. Like vLLM and SGLang, it
/// has prefixes of its own, and calls the vision tower's `qkv` by the text model's name for it.
std::string engine_name(std::string name);

/// What the entries of a list may be, besides full names.
struct Dialect {
  /// Expressions that begin with `re:`.
  bool patterns = false;
  bool globs = false;
  bool classes = false;
  /// Whole dotted segments, anywhere in a name.
  bool segments = false;
  /// Any part of a name.
  bool substrings = false;
};

/// The modules that a config lists.
class ModuleList {
 public:
  /// From the weakest to the strongest.
  enum class Match { kNone, kClass, kPattern, kName };

  ModuleList() = default;
  ModuleList(const std::vector<std::string>& entries, Dialect dialect);
  /// For a module of class Linear, by its name in the checkpoint.
  Match match(const std::string& module) const;

 private:
  bool has_part_of(const std::string& name) const;
  bool has_segments_of(const std::string& name) const;

  Dialect dialect_;
  std::set<std::string> entries_;
  std::set<std::string> engine_names_;
  std::vector<NamePattern> patterns_;
};

}  // namespace builtin

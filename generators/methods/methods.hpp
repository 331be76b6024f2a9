// What is particular to each `quant_method` in the models that are generated.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "references/quant/scheme.hpp"

namespace qc {

/// What a method's config can say of the modules that stay float.
struct ExcludeRules {
  /// The `quant_method`.
  std::string_view id;
  /// The exclude shapes that it can hold, besides those that any list of names can.
  std::string_view shapes;
  /// It quantizes every Linear that it does not list, routers and the head included.
  bool covers_every_linear = false;
  /// It quantizes only stacked experts, so no list of names says anything.
  bool experts_only = false;
  /// An entry is any part of a name.
  bool matches_substrings = false;
  /// Every entry is a regular expression.
  bool matches_regexes = false;
  /// Its readers differ on whether an expression is anchored at the start.
  bool may_not_anchor = false;
};

/// Those of the method that a layout's configs name.
const ExcludeRules& exclude_rules_of(std::string_view layout);

/// A method that a user can ask an engine for, in place of the one that the config names.
struct MethodOverride {
  std::string_view id;
  bool (*takes)(const Scheme& scheme);
};

extern const std::vector<MethodOverride> kMethodOverrides;

/// What the experts of a checkpoint get on a platform.
struct DispatchRow {
  std::string_view layout;
  std::string_view platform;
  Index expert_width;
  /// The back end asked for.
  std::string_view asked;
  /// The method and the back end, or kRefusal.
  std::string_view expected;
  /// How the case differs from the plain one.
  std::string_view variant;
};

inline constexpr std::string_view kRefusal = "a refusal";
/// Widths of which one of two ranks has whole groups of 128, and 704, which ends inside a group.
inline constexpr Index kWholeGroups = 256;
inline constexpr Index kSplitGroups = 1408;

/// The table that `loading.dispatch = wna16` declares. It is the built-in's policy.
extern const std::vector<DispatchRow> kWna16Table;

/// A change to a checkpoint that a layout's encoder has written.
struct ConfigVariant {
  std::string_view id;
  /// What the checkpoint was written in.
  Scheme scheme;
  /// A JSON merge patch (RFC 7396) for `quantization_config`, in which null removes a key.
  std::string_view patch = "{}";
  /// Rewrites the files, after the patch.
  void (*rewrite)(const std::filesystem::path& directory) = nullptr;
  std::string_view family = "llama";

  void apply_to(const std::filesystem::path& directory) const;
};

/// Other ways in which the format's own tools let a checkpoint say the same thing.
std::span<const ConfigVariant> equivalent_spellings();
/// Configs that announce a format which is near to a layout's, and is no layout.
std::span<const ConfigVariant> other_formats();

}  // namespace qc

#pragma once

#include <deque>
#include <functional>

#include "references/base/limits.hpp"
#include "references/formats/methods/method.hpp"
#include "references/formats/methods/outline.hpp"
#include "references/formats/model_config.hpp"
#include "references/formats/name_patterns.hpp"
#include "references/quant/scheme.hpp"

namespace qc {

/// Which modules a method quantizes without being told to.
enum class Reach {
  /// The head, routers and towers too.
  kEveryLinear,
  /// The language model's layers. Whether the rest is depends on the tool and on the engine.
  kLayers,
  /// The language model's layers, and by agreement no tower.
  kLayersOnly,
  kExperts,
};

/// One scheme that a config asks for.
struct Rule {
  /// Absent if no decoder knows it.
  std::optional<Scheme> scheme;
  /// FP8's `expert_dtype: fp4`.
  bool fp4_experts = false;
  /// In place of a scheme, for a format of which only the tensors are known.
  std::optional<Outline> outline;

  bool quantizes() const { return !scheme || scheme->quantized(); }
};

/// One item of a list that names modules.
struct Entry {
  /// An exclusion beats a name, which beats a pattern, which beats a class. An exclusion that some
  /// readers cannot use is cited only where no other applies.
  enum Rank : Index {
    kExclusion = -2,
    kUnportable,
    kName,
    kPattern,
    kClass = limits::kPatterns + 1
  };
  /// What `ModuleSelection::reader` takes it for, where engines take it for a plain name.
  enum class ReadAs { kTheSame, kGlob, kRegex, kBrokenRegex };

  /// The list, such as "ignore".
  std::string key;
  std::string text;
  /// Null: it excludes.
  const Rule* rule = nullptr;
  /// Of the entries that match a module, those with the lowest rank decide.
  Index rank = kName;
  /// It decides nothing, but if there are such entries, a module must match one to be quantized.
  bool is_condition = false;
  ReadAs read_as = ReadAs::kTheSame;
  /// The number of names that it has matched.
  Index uses = 0;

  /// `the ignore entry "lm_head"`
  std::string cited() const { return "the " + key + " entry " + compact(text); }
};

/// What a config says of one module.
struct Decision {
  const Entry* excluded_by = nullptr;
  /// Several where entries tie, and readers then differ. Empty: the module stays float.
  std::vector<const Rule*> rules;

  bool quantizes() const { return !rules.empty(); }
};

/// Which modules a quantization config selects, as Method::select reads it. Where readers of a
/// config differ, it has the meaning that the method's own tool gives.
struct ModuleSelection {
  /// Tells `note` what it does not know. Throws InputError for a malformed config.
  ModuleSelection(const ModelConfig& model, std::function<void(std::string)> note);

  /// Also counts the uses of entries. `class_name` is empty if it is not known.
  Decision decide(const std::vector<std::string>& spellings, std::string_view class_name,
                  bool is_head, bool of_experts);

  // What a Method::select calls. The match functions say what the last entry names.
  const Rule* add_rule(const JsonView& source, const std::string& name = "");
  const Rule* add_rule(Outline outline);
  /// For an entry in the terms of another method than the config's.
  const Rule* add_rule(const Method& other, const JsonView& source, const std::string& name);
  void add_entry(Entry entry);
  void match(Syntax syntax, std::string_view text, const JsonView& source);
  void match_class(std::string_view name, const JsonView& source);
  void match_name_or_regex(const JsonView& item);
  /// A glob if it has a wildcard, and otherwise whole segments of a name.
  void match_glob_or_segments(const JsonView& item);
  /// Adds an entry for each item of these lists, and has `read` say what it names.
  void read_exclusions(std::initializer_list<std::string_view> keys,
                       const std::function<void(const JsonView& item)>& read);

  JsonView config;
  /// ModelConfig::text()
  JsonView text_config;
  std::function<void(std::string)> not_checked;
  /// One that states nothing, if the config names none that is known.
  Method method;
  /// False if it may quantize modules in ways that cannot be followed.
  bool understood = true;
  Reach reach = Reach::kLayers;
  bool quantizes_head = false;
  /// No entry can make it quantize the head.
  bool spares_head = false;
  /// Its tool leaves stacked experts out, though engines take them for a Linear.
  bool skips_stacked_experts = false;
  /// Its loader quantizes the modules that have scales on disk, embeddings too, and fuses none.
  bool follows_tensors = false;
  /// The key that asks for stored scales of the key-value cache, if any does.
  std::string_view cache_key;
  /// Its tool always stores them then. Otherwise it may leave them all at 1, and out.
  bool stores_cache_scales = false;
  /// The list to which an exclusion is added, and whether the first match in it wins.
  std::string exclusion_key;
  bool is_ordered = false;
  /// The program that gives entries their `read_as`.
  std::string_view reader;
  /// Why a module that no entry excludes is not quantized.
  std::string_view why_unselected = "no target of the config covers it";
  std::deque<Rule> rules;
  std::deque<Entry> entries;
  /// For a module that no entry decides.
  const Rule* default_rule = nullptr;
  /// In its place for routed experts, if they have a type of their own.
  const Rule* experts_rule = nullptr;

 private:
  const Rule* add_scheme(std::optional<Scheme> scheme, const JsonView& source,
                         const std::string& name);

  bool has_conditions_ = false;
  NamePatterns names_;
  NamePatterns classes_;
};

inline constexpr std::string_view kRegexMark = "re:";

/// Throws InputError if the list or table is too long.
JsonView within_limit(JsonView list);
bool has_wildcard(std::string_view text);
/// A name as a regex, in which a `*` is any number.
std::string regex_of_name(std::string_view name);
/// A Method::entry_for_all, for those that have ModuleSelection::match_name_or_regex().
std::optional<std::string> marked_regex_for_all(const std::string& name);

}  // namespace qc

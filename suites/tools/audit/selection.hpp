#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "references/formats/model_config.hpp"
#include "references/formats/name_patterns.hpp"
#include "references/quant/scheme.hpp"
#include "suites/tools/audit/findings.hpp"
#include "suites/tools/audit/module_names.hpp"

namespace qc::audit {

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
  /// FP8's `expert_dtype: fp4`. It has no decoder, and check_tensors() knows its shapes.
  bool fp4_experts = false;

  bool quantizes() const { return !scheme || scheme->quantized(); }
};

/// One item of a list that names modules.
struct Entry {
  /// The list, such as "ignore".
  std::string key;
  std::string text;
  /// Null: it excludes.
  const Rule* rule = nullptr;
  /// Of the entries that match a module, those with the lowest rank decide.
  Index rank = 0;
  bool is_glob = false;
  /// An FP8 exclusion that only transformers reads, as a regex.
  bool is_regex = false;
  /// The number of names that it has matched.
  Index uses = 0;

  /// `ignore entry "lm_head"`
  std::string cited() const;
};

/// What a config says of one module.
struct Decision {
  const Entry* excluded_by = nullptr;
  /// Several where entries tie, and readers then differ. Empty: the module stays float.
  std::vector<const Rule*> rules;

  bool quantizes() const { return !rules.empty(); }
};

/// Reads which modules a quantization config selects, in its method's dialect. Where readers of a
/// dialect differ, it takes the meaning that the method's own tool gives.
class Selection {
 public:
  /// Says in `findings` what it does not know. Throws InputError for a malformed config.
  Selection(const ModelConfig& model, Findings& findings);

  /// Empty for a float model.
  const std::string& method() const { return method_; }
  /// False if it may quantize modules in ways that the audit cannot follow.
  bool is_understood() const { return understood_; }
  /// Its list of exclusions is that of transformers' FP8 quantizers.
  bool is_fp8() const { return method_ == "fp8" || method_ == "fbgemm_fp8"; }
  Reach reach() const { return reach_; }
  bool quantizes_head() const { return quantizes_head_; }
  /// The list to which an exclusion is added.
  const std::string& exclusion_key() const { return exclusion_key_; }
  const std::deque<Entry>& entries() const { return entries_; }
  const std::deque<Rule>& rules() const { return rules_; }

  /// Also counts the uses of entries. `class_name` is empty if it is not known.
  Decision decide(const std::string& module, const Place& place, std::string_view class_name);

  /// An entry that excludes this module and no other.
  std::string spelling_for(const std::string& module, const Place& place) const;
  /// An entry that excludes every module that fits without_numbers(), if the dialect can say that.
  std::optional<std::string> spelling_for_all(const std::string& numberless) const;

 private:
  const Rule* add_rule(const JsonView& source, const std::string& name, Findings& findings);
  Index add_entry(std::string key, std::string text, const Rule* rule, Index rank);
  void add_name_or_regex(const JsonView& item, Index entry);
  void read_exclusions(std::initializer_list<std::string_view> keys);
  void add_exclusion(const JsonView& item, Index entry);
  void read_compressed_tensors(Findings& findings);
  void read_gptq(Findings& findings);
  void read_quark(Findings& findings);
  void read_modelopt(Findings& findings);
  void read_fp8(const JsonView& expert_dtype, Findings& findings);

  JsonView config_;
  std::string method_;
  bool understood_ = true;
  Reach reach_ = Reach::kLayers;
  bool quantizes_head_ = false;
  std::string exclusion_key_;
  std::deque<Rule> rules_;
  std::deque<Entry> entries_;
  /// For a module that no entry decides.
  const Rule* default_rule_ = nullptr;
  /// In its place for routed experts, if they have a type of their own.
  const Rule* experts_rule_ = nullptr;
  /// GPTQ's list of what is quantized, which is a condition and decides nothing by itself.
  Range required_entries_;
  NamePatterns names_;
  NamePatterns classes_;
};

}  // namespace qc::audit

// Each shape picks modules by their place in the model, never by name. Its near misses are what it
// leaves quantized: layers 10 and 11 beside layer 1, and layer 0's gate_proj beside the routers.

#include "generators/model/exclude_shapes.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "generators/layouts/encoder.hpp"
#include "generators/methods/methods.hpp"
#include "generators/space/random.hpp"
#include "references/base/text.hpp"

namespace qc {
namespace {

using Modules = std::vector<ModelModule>;

constexpr Index kFloatVisionBlock = 1;

const ExcludeRules& rules_of(const ModelCase& model_case) {
  return exclude_rules_of(model_case.scheme.layout);
}

/// A dotted name as a regular expression.
std::string escaped(std::string_view name) {
  std::string expression;
  for (const char letter : name) expression.append(letter == '.' ? "\\" : "").push_back(letter);
  return expression;
}

bool in_float_layer(const ModelCase& model_case, const ModelModule& module) {
  return module.vision ? module.layer == kFloatVisionBlock
                       : model_case.is_float_layer(module.layer);
}

bool is_text_output(const ModelModule& module) {
  return module.role == Role::kAttentionOut && !module.vision;
}

void keep_float_if(const Modules& modules, Exclusion& exclusion, const auto& picked) {
  for (const ModelModule& module : modules) {
    if (picked(module)) exclusion.keep_float(module);
  }
}

/// Keeps routers, the head and the picked modules float, and lists each shard of them in full.
void list_shards_if(const Modules& modules, Exclusion& exclusion, const auto& picked) {
  for (const ModelModule& module : modules) {
    if (module.asked_about() && !picked(module)) continue;
    exclusion.keep_float(module);
    for (const StoredLinear& shard : module.shards) exclusion.list(shard.name);
  }
}

void list_routers_and_head(const Modules& modules, Exclusion& exclusion) {
  list_shards_if(modules, exclusion, [](const ModelModule&) { return false; });
}

std::string name_in_layer(const ModelCase& model_case, const ModelModule& module,
                          const std::string& name) {
  return name.substr(model_case.shape.layer_name(module.layer).size() + 1);
}

/// Such as "mlp.gate".
std::set<std::string> router_suffixes(const ModelCase& model_case, const Modules& modules) {
  std::set<std::string> suffixes;
  for (const ModelModule& module : modules) {
    if (module.role == Role::kRouter)
      suffixes.insert(name_in_layer(model_case, module, module.name));
  }
  return suffixes;
}

/// Keeps the float layers, the vision tower, routers and the head float.
void keep_whole_layers(const ModelCase& model_case, const Modules& modules, Exclusion& exclusion) {
  keep_float_if(modules, exclusion, [&](const ModelModule& module) {
    return module.vision || !module.asked_about() || in_float_layer(model_case, module);
  });
}

/// For what keep_whole_layers keeps. They hold under any prefix, since engines cannot rename
/// inside an expression.
std::vector<std::string> whole_layer_expressions(const ModelCase& model_case,
                                                 const Modules& modules) {
  std::vector<std::string> expressions{".*lm_head"};
  for (const Index layer : model_case.float_layers)
    expressions.push_back(fmt::format(R"(.*\.layers\.{}\.)", layer));
  for (const std::string& suffix : router_suffixes(model_case, modules))
    expressions.push_back(fmt::format(".*{}$", escaped(suffix)));
  if (model_case.shape.family->has_vision) expressions.emplace_back(".*visual");
  // This one matches only for a reader that does not anchor it at the start.
  if (!rules_of(model_case).may_not_anchor) expressions.emplace_back(R"(layers\.0\.)");
  return expressions;
}

void none(const ModelCase& model_case, const Modules& modules, Exclusion& exclusion) {
  if (!rules_of(model_case).covers_every_linear) exclusion.keep_float(modules.back());
}

void exact_names(const ModelCase& model_case, const Modules& modules, Exclusion& exclusion) {
  list_shards_if(modules, exclusion, [&](const ModelModule& module) {
    return in_float_layer(model_case, module) && module.kind == ModuleKind::kRow;
  });
}

/// Adds entries that match nothing, made from the names of one layer's quantized, unfused modules.
void list_decoys(const ModelCase& model_case, const Modules& modules, Exclusion& exclusion,
                 std::vector<std::string> (*entries_for)(const std::string& name)) {
  exact_names(model_case, modules, exclusion);
  for (const ModelModule& module : modules) {
    if (module.kind != ModuleKind::kRow || module.vision || exclusion.quantized(module) != true ||
        module.layer != (model_case.is_float_layer(0) ? model_case.shape.layers - 1 : 0))
      continue;
    for (const std::string& entry : entries_for(module.name)) exclusion.list(entry);
  }
}

void near_misses(const ModelCase& model_case, const Modules& modules, Exclusion& exclusion) {
  list_decoys(model_case, modules, exclusion, [](const std::string& name) {
    const std::string last = name.substr(name.rfind('.') + 1);
    return std::vector{name + "_2", name.substr(0, name.size() - 1), "draft_" + name,
                       name.substr(1), last.substr(1)};
  });
}

void literal_stars(const ModelCase& model_case, const Modules& modules, Exclusion& exclusion) {
  list_decoys(model_case, modules, exclusion, [](const std::string& name) {
    return std::vector{"*" + name.substr(name.rfind('.')), name.substr(0, name.rfind('.')) + ".*"};
  });
}

void shard_names(const ModelCase& model_case, const Modules& modules, Exclusion& exclusion) {
  list_shards_if(modules, exclusion, [&](const ModelModule& module) {
    return in_float_layer(model_case, module) && module.shards.size() > 1 &&
           module.role != Role::kExperts;
  });
}

void fused_names(const ModelCase& model_case, const Modules& modules, Exclusion& exclusion) {
  list_routers_and_head(modules, exclusion);
  for (const ModelModule& module : modules) {
    const bool fused = module.shards.size() > 1 || module.kind == ModuleKind::kQkv;
    // Engines do not agree on a name for the fused projection of latent attention.
    const bool named = fused && module.kind != ModuleKind::kReplicated;
    if (!named || !in_float_layer(model_case, module)) continue;
    exclusion.keep_float(module);
    exclusion.list(module.name);
  }
}

void expert_names(const ModelCase& model_case, const Modules& modules, Exclusion& exclusion) {
  list_shards_if(modules, exclusion, [&](const ModelModule& module) {
    return in_float_layer(model_case, module) && module.role == Role::kExperts;
  });
}

void parent_modules(const ModelCase& model_case, const Modules& modules, Exclusion& exclusion) {
  list_routers_and_head(modules, exclusion);
  keep_whole_layers(model_case, modules, exclusion);
  // Where an entry is any part of a name, without the dot layer 1 would mean layer 11 too.
  const std::string end = rules_of(model_case).matches_substrings ? "." : "";
  for (const Index layer : model_case.float_layers)
    exclusion.list(model_case.shape.layer_name(layer) + end);
  if (model_case.shape.family->has_vision) exclusion.list(std::string(kVisionPrefix));
}

void suffixes(const ModelCase& model_case, const Modules& modules, Exclusion& exclusion) {
  keep_float_if(modules, exclusion, [](const ModelModule& module) {
    return !module.asked_about() || is_text_output(module);
  });
  exclusion.list("self_attn.o_proj");
  if (rules_of(model_case).matches_substrings) {
    // There "mlp.gate" would rightly mean mlp.gate_proj too.
    list_routers_and_head(modules, exclusion);
    return;
  }
  exclusion.list("lm_head");
  for (const std::string& suffix : router_suffixes(model_case, modules)) exclusion.list(suffix);
}

void globs(const ModelCase& model_case, const Modules& modules, Exclusion& exclusion) {
  exclusion.list("lm_head");
  if (rules_of(model_case).experts_only) {
    keep_float_if(modules, exclusion,
                  [](const ModelModule& module) { return module.role != Role::kExperts; });
    exclusion.list("model.layers.*.self_attn");
    exclusion.list("model.layers.*.mlp.router");
    return;
  }
  keep_whole_layers(model_case, modules, exclusion);
  keep_float_if(modules, exclusion, is_text_output);
  exclusion.list("*.o_proj");
  for (const Index layer : model_case.float_layers)
    exclusion.list(model_case.shape.layer_name(layer) + ".*");
  for (const std::string& suffix : router_suffixes(model_case, modules))
    exclusion.list("*." + suffix);
  if (model_case.shape.family->has_vision) exclusion.list(fmt::format("{}.*", kVisionPrefix));
}

void patterns(const ModelCase& model_case, const Modules& modules, Exclusion& exclusion) {
  keep_whole_layers(model_case, modules, exclusion);
  for (const std::string& expression : whole_layer_expressions(model_case, modules))
    exclusion.list("re:" + expression);
}

void class_names(const ModelCase& /*model_case*/, const Modules& modules, Exclusion& exclusion) {
  for (const ModelModule& module : modules) exclusion.keep_float(module);
  exclusion.list("Linear");
}

void gptq_dynamic(const ModelCase& model_case, const Modules& modules, Exclusion& exclusion) {
  keep_whole_layers(model_case, modules, exclusion);
  // The first rule that matches wins: this one rescues a module from the rules below it.
  const Index rescued = model_case.float_layers.front();
  Scheme other = model_case.scheme;
  other.weights.bits = other.weights.bits == 8 ? 4 : 8;
  for (const ModelModule& module : modules) {
    if (module.layer == rescued && is_text_output(module))
      exclusion.store_as(module.shards.front(), other);
  }
  const std::string attention = fmt::format(R"(+:.*\.layers\.{}\.self_attn\.)", rescued);
  const Json other_bits{{"bits", other.weights.bits}};
  Json rules{{attention + "o_proj", other_bits}};
  for (const std::string& expression : whole_layer_expressions(model_case, modules))
    rules["-:" + expression] = Json::object();
  // And this one comes too late to rescue any.
  exclusion.set_key("dynamic", merged(rules, {{attention, other_bits}}));
}

void gptq_block_list(const ModelCase& model_case, const Modules& modules, Exclusion& exclusion) {
  std::set<std::string> seen;
  Json steps = Json::array();
  for (const ModelModule& module : modules) {
    if (module.vision || !module.asked_about() || is_text_output(module)) {
      exclusion.keep_float(module);
    } else if (seen.insert(name_in_layer(model_case, module, module.name)).second) {
      Json step = Json::array();
      for (const StoredLinear& shard : module.shards)
        step.push_back(name_in_layer(model_case, module, shard.name));
      steps.push_back(step);
    }
  }
  exclusion.set_key("modules_in_block_to_quantize", steps);
}

void renamed_prefixes(const ModelCase& model_case, const Modules& modules, Exclusion& exclusion) {
  list_routers_and_head(modules, exclusion);
  for (const ModelModule& module : modules) {
    if (!module.asked_about() || !in_float_layer(model_case, module)) continue;
    exclusion.keep_float(module);
    const std::string_view stored =
        module.vision ? kVisionPrefix : model_case.shape.family->text_prefix();
    const std::string renamed = module.vision ? "visual" : "language_model.model";
    for (const StoredLinear& shard : module.shards)
      exclusion.list(renamed + shard.name.substr(stored.size()));
  }
}

void renamed_patterns(const ModelCase& model_case, const Modules& modules, Exclusion& exclusion) {
  list_routers_and_head(modules, exclusion);
  keep_whole_layers(model_case, modules, exclusion);
  exclusion.list(R"(re:visual\.)");
  for (const Index layer : model_case.float_layers)
    exclusion.list(fmt::format(R"(re:language_model\.model\.layers\.{}\.)", layer));
}

void draft_layers(const ModelCase& model_case, const Modules& modules, Exclusion& exclusion) {
  list_shards_if(modules, exclusion, [&](const ModelModule& module) {
    return module.layer >= model_case.shape.layers;
  });
}

/// Lists one run of `count` shards, in the first module of the first float layer that has the role.
void list_part(const ModelCase& model_case, const Modules& modules, Exclusion& exclusion, Role role,
               Index count) {
  list_routers_and_head(modules, exclusion);
  const ModelModule& module = *std::ranges::find_if(modules, [&](const ModelModule& candidate) {
    return !candidate.vision && candidate.layer == model_case.float_layers.front() &&
           candidate.role == role;
  });
  const Index part = Random(model_case.seed).fork("part").below(std::ssize(module.shards) / count);
  for (const StoredLinear& shard : std::span(module.shards).subspan(part * count, count)) {
    exclusion.keep_float(shard);
    exclusion.list(shard.name);
  }
}

void some_shards(const ModelCase& model_case, const Modules& modules, Exclusion& exclusion) {
  list_part(model_case, modules, exclusion, Role::kAttentionIn, 1);
}

void some_experts(const ModelCase& model_case, const Modules& modules, Exclusion& exclusion) {
  list_part(model_case, modules, exclusion, Role::kExperts, 3);
}

}  // namespace

void Exclusion::keep_float(const ModelModule& module) {
  for (const StoredLinear& shard : module.shards) keep_float(shard);
}

const Scheme& Exclusion::scheme_of(const StoredLinear& linear) const {
  const auto found = others_.find(linear.name);
  return found == others_.end() ? usual_ : found->second;
}

std::optional<bool> Exclusion::quantized(const ModelModule& module) const {
  const Scheme& first = scheme_of(module.shards.front());
  const auto same = [&](const StoredLinear& shard) { return scheme_of(shard) == first; };
  if (!std::ranges::all_of(module.shards, same)) return std::nullopt;
  return first.quantized();
}

void Exclusion::list(const std::string& entry) {
  entries_.push_back(exclude_rules_of(usual_.layout).matches_regexes ? escaped(entry) + "$"
                                                                     : entry);
}

Json Exclusion::quantization_config() const {
  Json config = encoder_of(usual_.layout).config(usual_, entries_);
  for (const auto& [key, value] : keys_) config[key] = value;
  return config;
}

bool ExcludeShape::fits(const std::string& layout) const {
  if (layout == kFloatLayout) return false;
  const ExcludeRules& rules = exclude_rules_of(layout);
  return by_names ? !rules.experts_only : lists(rules.shapes, id);
}

bool ExcludeShape::fits(const std::string& layout, const ModelFamily& family) const {
  const ExcludeRules& rules = exclude_rules_of(layout);
  if (!fits(layout) || rules.experts_only != family.is_gpt_oss()) return false;
  // Under the other methods, tools disagree on whether an unlisted router is quantized. Its few
  // outputs would also not fill the words of a layout that packs them together.
  if (decide == none) {
    return !family.has_experts() ||
           (rules.covers_every_linear && encoder_of(layout).size_multiple == 1);
  }
  return (needs != Needs::kExperts || family.has_experts()) &&
         (needs != Needs::kVision || family.has_vision) &&
         (needs != Needs::kDraftLayer || family.can_have_draft());
}

bool is_plain(const ExcludeShape& shape) {
  return shape.decide == none || shape.decide == exact_names || shape.decide == shard_names;
}

std::string_view claimed_by(const ExcludeShape& shape) {
  return shape.decide == near_misses || shape.decide == literal_stars ? "exact-names" : shape.id;
}

bool keeps_whole_layers(const ExcludeShape& shape) {
  return shape.decide == parent_modules || shape.decide == globs || shape.decide == patterns;
}

std::span<const ExcludeShape> exclude_shapes() {
  using enum ExcludeShape::Needs;
  constexpr bool kByNames = true;
  constexpr bool kOwn = false;
  static const std::vector<ExcludeShape> all{
      {"none", "an empty list, which excludes nothing", kByNames, none},
      {"exact-names", "full names of modules that are not fused", kByNames, exact_names},
      {"shard-names", "every shard of a fused module: q_proj, k_proj and v_proj", kByNames,
       shard_names},
      {"fused-names", "a fused module's own name: qkv_proj, experts", kOwn, fused_names},
      {"expert-names", "every projection of every expert of a layer", kByNames, expert_names,
       kExperts},
      {"parent-modules", "a whole layer or tower: layer 1, beside layer 11", kOwn, parent_modules},
      {"suffixes", "the end of a name, in every layer: mlp.gate, beside mlp.gate_proj", kOwn,
       suffixes},
      {"globs", "names with *, which crosses dots", kOwn, globs},
      {"patterns", "re: expressions, anchored at the start only", kOwn, patterns},
      {"class-names", "a module's class, which wins over the same class as a target", kOwn,
       class_names},
      {"gptq-dynamic", "GPTQ's dynamic: -: skips, +: changes the bits, the first match wins", kOwn,
       gptq_dynamic},
      {"gptq-block-list", "GPTQ's modules_in_block_to_quantize, which lists what is quantized",
       kOwn, gptq_block_list},
      {"renamed-prefixes", "names under an engine's prefix: visual, for the tensors' model.visual",
       kOwn, renamed_prefixes, kVision},
      {"renamed-patterns", "re: expressions that begin with an engine's prefix", kOwn,
       renamed_patterns, kVision},
      {"draft-layers", "every shard of a draft layer, numbered after the model's own", kByNames,
       draft_layers, kDraftLayer},
      {"some-shards", "one shard of a fused module, which then has no fused form", kByNames,
       some_shards, kNothing, true},
      {"some-experts", "one expert of a layer, which then has no fused form", kByNames,
       some_experts, kExperts, true},
      {"near-misses",
       "exact names, and entries a little longer or shorter at either end, which match nothing",
       kOwn, near_misses},
      {"literal-stars", "exact names, and entries with *, which match nothing where it is no glob",
       kOwn, literal_stars},
  };
  return all;
}

const ExcludeShape& exclude_shape(std::string_view id) {
  return find_by_id(exclude_shapes(), id, "exclude shape");
}

}  // namespace qc

#include "suites/tools/audit/module_names.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <initializer_list>

namespace qc::audit {
namespace {

using WordList = std::initializer_list<std::string_view>;

struct KnownLinear {
  std::string_view name;
  Role role;
  Split split;
  std::string_view fused_as;
  Index parts = 1;
};

constexpr auto kKnownLinears = std::to_array<KnownLinear>({
    {"gate_proj", Role::kProjection, Split::kOutputs, "gate_up_proj"},
    {"up_proj", Role::kProjection, Split::kOutputs, "gate_up_proj"},
    {"down_proj", Role::kProjection, Split::kInputs},
    {"gate_up_proj", Role::kProjection, Split::kOutputs, "", 2},
    {"w1", Role::kProjection, Split::kOutputs, "gate_up_proj"},
    {"w3", Role::kProjection, Split::kOutputs, "gate_up_proj"},
    {"w2", Role::kProjection, Split::kInputs},
    {"q_proj", Role::kProjection, Split::kOutputs, "qkv_proj"},
    {"k_proj", Role::kProjection, Split::kKeyValueHeads, "qkv_proj"},
    {"v_proj", Role::kProjection, Split::kKeyValueHeads, "qkv_proj"},
    {"o_proj", Role::kProjection, Split::kInputs},
    {"qkv_proj", Role::kProjection, Split::kOutputs},
    {"q_a_proj", Role::kLinear, Split::kNothing, "fused_qkv_a_proj"},
    {"kv_a_proj_with_mqa", Role::kLinear, Split::kNothing, "fused_qkv_a_proj"},
    {"q_b_proj", Role::kLinear, Split::kOutputs},
    {"kv_b_proj", Role::kLinear, Split::kOutputs},
    {"in_proj_qkv", Role::kLinear, Split::kOutputs, "in_proj_qkvz"},
    {"in_proj_z", Role::kLinear, Split::kOutputs, "in_proj_qkvz"},
    {"in_proj_qkvz", Role::kLinear, Split::kOutputs},
    {"in_proj_ba", Role::kLinear, Split::kOutputs},
    {"in_proj_b", Role::kLinear, Split::kOutputs, "in_proj_ba"},
    {"in_proj_a", Role::kLinear, Split::kOutputs, "in_proj_ba"},
    {"out_proj", Role::kLinear, Split::kInputs},
    {"qkv", Role::kLinear, Split::kOutputs},
    {"proj", Role::kLinear, Split::kInputs},
    {"fc1", Role::kLinear, Split::kOutputs},
    {"fc2", Role::kLinear, Split::kInputs},
    {"linear_fc1", Role::kLinear, Split::kOutputs},
    {"linear_fc2", Role::kLinear, Split::kInputs},
    // GPT-2's are Conv1D modules, and other models' are Linear.
    {"c_attn", Role::kUnknown, Split::kOutputs},
    {"c_fc", Role::kUnknown, Split::kOutputs},
    {"c_proj", Role::kUnknown, Split::kInputs},
});

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool contains_any(std::string_view text, WordList parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

bool is_one_of(std::string_view word, WordList words) {
  return std::ranges::count(words, word) != 0;
}

std::string_view parent_of(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  return name.substr(0, dot == std::string_view::npos ? 0 : dot);
}

bool is_number(std::string_view segment) {
  return !segment.empty() &&
         std::ranges::all_of(segment, [](char digit) { return digit >= '0' && digit <= '9'; });
}

Role role_by_words(std::string_view module) {
  const std::string_view last = last_segment(module);
  const std::string_view parent = last_segment(parent_of(module));
  if (is_one_of(last, {"gate", "router", "shared_expert_gate"}) ||
      is_one_of(parent, {"gate", "router"})) {
    return Role::kRouter;
  }
  if (is_one_of(last, {"lm_head", "embed_out", "output_layer"}) || parent == "shared_head" ||
      is_one_of(module, {"output", "head", "score", "classifier"})) {
    return Role::kHead;
  }
  if (contains_any(last, {"norm", "conv"})) return Role::kOther;
  if (contains_any(last, {"proj", "linear", "dense"}) || last.starts_with("fc")) {
    return Role::kLinear;
  }
  const std::string_view named = is_number(last) ? parent : last;
  if (contains_any(named, {"emb", "relative_attention_bias"}) ||
      is_one_of(named, {"wte", "wpe", "shared"})) {
    return Role::kEmbedding;
  }
  return Role::kUnknown;
}

Region region_of(std::string_view module, Range draft_layers) {
  if (contains_any(module, {"vis", "audio", "speech", "image", "projector", "talker", "wav"}) ||
      module.starts_with("mlp1.") || module.starts_with("resampler.")) {
    return Region::kTower;
  }
  const std::optional<Index> layer = layer_of(module);
  const bool is_draft = contains(module, "mtp") || (layer && draft_layers.contains(*layer));
  return is_draft ? Region::kDraft : Region::kText;
}

/// Each row holds prefixes that stand for one another. One that starts another comes after it.
constexpr std::array<std::array<std::string_view, 3>, 3> kRenamedPrefixes{{
    {"model.language_model.", "language_model.model.", "model."},
    {"language_model.lm_head", "lm_head"},
    {"thinker.model.", "language_model.model.", "model."},
}};

void add_renamed(const std::string& name, const Place& place, std::vector<std::string>& spellings) {
  constexpr std::string_view kModel = "model.";
  spellings.push_back(name);
  if (!place.renamed) return;
  if (place.region == Region::kTower) {
    spellings.push_back(name.starts_with(kModel) ? name.substr(kModel.size())
                                                 : std::string(kModel) + name);
    return;
  }
  for (const auto& prefixes : kRenamedPrefixes) {
    const auto* stored = std::ranges::find_if(prefixes, [&](std::string_view prefix) {
      return !prefix.empty() && name.starts_with(prefix);
    });
    if (stored == prefixes.end()) continue;
    for (const std::string_view prefix : prefixes) {
      if (prefix.empty() || prefix == *stored) continue;
      spellings.emplace_back(prefix).append(name, stored->size());
    }
    return;
  }
}

}  // namespace

Place place_of(std::string_view module, Range draft_layers) {
  Place place{.region = region_of(module, draft_layers)};
  const std::string_view last = last_segment(module);
  const std::string_view parent = parent_of(module);
  place.renamed = place.region == Region::kTower || contains(module, "language_model.");
  if (const auto* known = std::ranges::find(kKnownLinears, last, &KnownLinear::name);
      known != kKnownLinears.end()) {
    place.role = known->role;
    place.split = known->split;
    place.parts = known->parts;
    if (!known->fused_as.empty()) {
      place.fusion = {std::string(parent).append(".").append(known->fused_as),
                      known->role == Role::kProjection && !contains(parent, "cross")};
    }
  } else {
    place.role = role_by_words(module);
    if (place.role == Role::kRouter || place.role == Role::kHead) place.split = Split::kNothing;
  }
  // Each rank has the whole of sparse attention's indexer.
  if (last_segment(parent) == "indexer") place.split = Split::kNothing;
  if (place.region == Region::kTower && (last == "qkv" || last == "qkv_proj")) place.parts = 3;
  if (place.region == Region::kTower && place.split == Split::kKeyValueHeads) {
    place.split = Split::kOutputs;
  }
  // The first Qwen has w1 and w2 where others have gate and up.
  if (last == "w2" && module.starts_with("transformer.h.")) place.split = Split::kOutputs;

  const std::string_view owner = is_number(last_segment(parent)) ? parent_of(parent) : parent;
  if (last_segment(owner) == "experts") {
    place.of_experts = true;
    place.fusion = {std::string(owner)};
  }
  return place;
}

std::vector<std::string> spellings_of(const std::string& module, const Place& place) {
  std::vector<std::string> spellings;
  add_renamed(module, place, spellings);
  if (place.fusion) add_renamed(place.fusion->name, place, spellings);
  if (module.ends_with(".qkv")) add_renamed(module + "_proj", place, spellings);
  // transformers 5 calls Mixtral's block "mlp", and still saves its tensors under the old name.
  if (constexpr std::string_view kOld = "block_sparse_moe.gate"; module.ends_with(kOld)) {
    spellings.push_back(module.substr(0, module.size() - kOld.size()) + "mlp.gate");
  }
  return spellings;
}

std::string_view last_segment(std::string_view name) {
  return name.substr(name.rfind('.') + 1);
}

std::optional<Index> layer_of(std::string_view name) {
  constexpr std::string_view kLayers = "layers.";
  const std::size_t at = name.find(kLayers);
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view rest = name.substr(at + kLayers.size());
  Index layer = 0;
  const bool parsed = std::from_chars(rest.begin(), rest.end(), layer).ec == std::errc();
  return parsed ? std::optional(layer) : std::nullopt;
}

std::string without_numbers(std::string_view name) {
  std::string result;
  for (std::size_t start = 0; start <= name.size();) {
    const std::size_t end = std::min(name.find('.', start), name.size());
    const std::string_view segment = name.substr(start, end - start);
    result.append(start == 0 ? "" : ".").append(is_number(segment) ? "*" : segment);
    start = end + 1;
  }
  return result;
}

}  // namespace qc::audit

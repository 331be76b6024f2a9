#include "suites/tools/audit/module_names.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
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
    {"in_proj", Role::kLinear, Split::kOutputs},
    {"o_a_proj", Role::kLinear, Split::kOutputs},
    {"o_b_proj", Role::kLinear, Split::kInputs},
    {"wkv", Role::kLinear, Split::kNothing},
    {"wqkv", Role::kLinear, Split::kOutputs},
    {"W_pack", Role::kLinear, Split::kOutputs},
    {"query_key_value", Role::kLinear, Split::kOutputs},
    {"dense_h_to_4h", Role::kLinear, Split::kOutputs},
    {"dense_4h_to_h", Role::kLinear, Split::kInputs},
    {"input_linear", Role::kLinear, Split::kOutputs, "", 2},
    {"output_linear", Role::kLinear, Split::kInputs},
    {"fc1_latent_proj", Role::kLinear, Split::kNothing},
    {"fc2_latent_proj", Role::kLinear, Split::kNothing},
    {"f_a_proj", Role::kLinear, Split::kNothing},
    {"g_a_proj", Role::kLinear, Split::kNothing},
    {"f_b_proj", Role::kLinear, Split::kOutputs},
    {"g_b_proj", Role::kLinear, Split::kOutputs},
    {"g_proj", Role::kLinear, Split::kOutputs},
    {"b_proj", Role::kLinear, Split::kOutputs},
    // GPT-2's are Conv1D modules, and other models' are Linear.
    {"c_attn", Role::kUnknown, Split::kOutputs},
    {"c_fc", Role::kUnknown, Split::kOutputs},
    {"c_proj", Role::kUnknown, Split::kInputs},
});

bool contains_any(std::string_view text, WordList parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return mentions(text, part); });
}

bool is_one_of(std::string_view word, WordList words) {
  return std::ranges::count(words, word) != 0;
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
  if (contains_any(module,
                   {"vis", "audio", "speech", "image", "projector", "talker", "wav", "video"}) ||
      module.starts_with("vit.") || mentions(module, ".vit.") ||
      module.starts_with("patch_merge") || module.starts_with("mlp1.") ||
      module.starts_with("resampler.")) {
    return Region::kTower;
  }
  const std::optional<Index> layer = layer_of(module);
  const bool is_draft = mentions(module, "mtp") || (layer && draft_layers.contains(*layer));
  return is_draft ? Region::kDraft : Region::kText;
}

}  // namespace

Place place_of(std::string_view module, Range draft_layers) {
  Place place{.region = region_of(module, draft_layers)};
  const std::string_view last = last_segment(module);
  const std::string_view parent = parent_of(module);
  place.renamed = place.region == Region::kTower || mentions(module, "language_model.");
  // Outside attention, a name such as "wo" means something else.
  const bool is_numbered = last.size() == 2 && is_number(last.substr(1));
  const std::string_view usual =
      is_numbered || is_one_of(last_segment(parent), {"attention", "attn"}) ? usual_name(last)
                                                                            : last;
  if (const auto* known = std::ranges::find(kKnownLinears, usual, &KnownLinear::name);
      known != kKnownLinears.end()) {
    place.role = known->role;
    place.split = known->split;
    place.parts = known->parts;
    if (!known->fused_as.empty()) {
      place.fusion = {std::string(parent).append(".").append(known->fused_as),
                      known->role == Role::kProjection && !mentions(parent, "cross")};
    }
  } else {
    place.role = role_by_words(module);
    if (place.role == Role::kRouter || place.role == Role::kHead) place.split = Split::kNothing;
  }
  // Each rank has the whole of sparse attention's indexer and compressor.
  if (contains_any(module, {"indexer.", "compressor."})) place.split = Split::kNothing;
  if (place.region == Region::kTower && (last == "qkv" || last == "qkv_proj")) place.parts = 3;
  if (place.region == Region::kTower && place.split == Split::kKeyValueHeads) {
    place.split = Split::kOutputs;
  }
  // Some architectures gate attention's output, by a matrix that nothing is fused with.
  if (last == "gate_proj" && mentions(last_segment(parent), "attn")) place.fusion.reset();
  // The first Qwen has w1 and w2 where others have gate and up.
  if (last == "w2" && module.starts_with("transformer.h.")) place.split = Split::kOutputs;

  const std::string_view owner = is_number(last_segment(parent)) ? parent_of(parent) : parent;
  // Some architectures stack their experts in modules of the block itself.
  const bool is_stack = place.split != Split::kUnknown && place.role != Role::kRouter &&
                        (is_one_of(last_segment(parent), {"moe", "switch_mlp"}) ||
                         (parent.ends_with("_moe") && last.ends_with("put_linear")));
  if (last_segment(owner) == "experts" || is_stack) {
    place.of_experts = true;
    place.fusion = {std::string(owner)};
  }
  return place;
}

std::string_view parent_of(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  return name.substr(0, dot == std::string_view::npos ? 0 : dot);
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

std::optional<Index> number_in(std::string_view segment) {
  std::uint32_t number = 0;
  const auto [stop, error] = std::from_chars(segment.begin(), segment.end(), number);
  return error == std::errc() && stop == segment.end() ? std::optional<Index>(number)
                                                       : std::nullopt;
}

std::optional<LayerPath> layer_path_of(std::string_view name) {
  for (std::size_t dot = name.find('.'); dot != std::string_view::npos;
       dot = name.find('.', dot + 1)) {
    const std::size_t end = std::min(name.find('.', dot + 1), name.size());
    const std::optional<Index> number = number_in(name.substr(dot + 1, end - dot - 1));
    if (number &&
        is_one_of(last_segment(name.substr(0, dot)), {"layers", "layer", "blocks", "block", "h"}))
      return LayerPath{name.substr(0, dot), *number, name.substr(std::min(end + 1, name.size()))};
  }
  return std::nullopt;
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

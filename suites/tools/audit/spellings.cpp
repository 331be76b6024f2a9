// The other names that transformers, the engines and publishers have for a module.

#include <algorithm>
#include <array>

#include "references/base/text.hpp"
#include "suites/tools/audit/module_names.hpp"

namespace qc::audit {
namespace {

/// The names in Mistral's and DeepSeek's own code, and in transformers.
using Renaming = std::pair<std::string_view, std::string_view>;
constexpr auto kPublishersNames = std::to_array<Renaming>({
    {"w1", "gate_proj"},
    {"w3", "up_proj"},
    {"w2", "down_proj"},
    {"wq", "q_proj"},
    {"wk", "k_proj"},
    {"wv", "v_proj"},
    {"wo", "o_proj"},
    {"wq_a", "q_a_proj"},
    {"wq_b", "q_b_proj"},
    {"wkv_a_with_mqa", "kv_a_proj_with_mqa"},
    {"wkv_b", "kv_b_proj"},
    {"wo_a", "o_a_proj"},
    {"wo_b", "o_b_proj"},
});

/// Each row holds prefixes that stand for one another. One that starts another comes after it.
constexpr std::array<std::array<std::string_view, 3>, 3> kRenamedPrefixes{{
    {"model.language_model.", "language_model.model.", "model."},
    {"language_model.lm_head", "lm_head"},
    {"thinker.model.", "language_model.model.", "model."},
}};

/// Engines rename the modules of a checkpoint in its publisher's own form before they read the
/// config. Empty for a name that is in no such form.
std::string name_in_engines(std::string_view name) {
  if (lists("output head", name)) return "lm_head";
  if (lists("tok_embeddings embed", name)) return "model.embed_tokens";
  if (!name.starts_with("layers.")) return "";
  std::string renamed = "model";
  for (Index depth = 0; const std::string_view segment : split(name, '.')) {
    const bool is_block = depth++ == 2;
    if (is_block && lists("experts shared_experts gate", segment)) renamed += ".mlp";
    renamed.append(".").append(lists("attention attn", segment)     ? "self_attn"
                               : lists("feed_forward ffn", segment) ? "mlp"
                                                                    : usual_name(segment));
  }
  return renamed;
}

void add_renamed(const std::string& name, const Place& place, std::vector<std::string>& spellings) {
  constexpr std::string_view kModel = "model.";
  spellings.push_back(name);
  if (std::string renamed = name_in_engines(name); !renamed.empty())
    spellings.push_back(std::move(renamed));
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

std::string_view usual_name(std::string_view projection) {
  const auto* found = std::ranges::find(kPublishersNames, projection, &Renaming::first);
  return found == kPublishersNames.end() ? projection : found->second;
}

std::string_view publishers_name(std::string_view projection) {
  const auto* found = std::ranges::find(kPublishersNames, projection, &Renaming::second);
  return found == kPublishersNames.end() ? projection : found->first;
}

}  // namespace qc::audit

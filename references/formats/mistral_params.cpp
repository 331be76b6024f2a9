#include "references/formats/mistral_params.hpp"

#include <array>
#include <span>

#include "references/base/limits.hpp"

namespace qc {
namespace {

using Renaming = std::pair<std::string_view, const char*>;

constexpr auto kSizes = std::to_array<Renaming>({
    {"dim", "hidden_size"},
    {"n_layers", "num_hidden_layers"},
    {"hidden_dim", "intermediate_size"},
    {"n_heads", "num_attention_heads"},
    {"n_kv_heads", "num_key_value_heads"},
});

/// Those in the object "moe".
constexpr auto kMoeSizes = std::to_array<Renaming>({
    {"num_experts", "num_local_experts"},
    {"num_experts_per_tok", "num_experts_per_tok"},
    {"expert_hidden_dim", "moe_intermediate_size"},
    {"num_shared_experts", "n_shared_experts"},
    {"first_k_dense_replace", "first_k_dense_replace"},
    {"route_every_n", "moe_layer_freq"},
    {"num_expert_groups", "n_group"},
    {"num_expert_groups_per_tok", "topk_group"},
});

void copy_sizes(const JsonView& from, std::span<const Renaming> keys, Json& config) {
  for (const auto& [key, usual] : keys) {
    if (from[key].present()) config[usual] = from[key].integer_in(0, limits::kModelSize);
  }
}

}  // namespace

WeightsForm form_of_weights(const std::filesystem::path& folder) {
  WeightsForm form = WeightsForm::kNone;
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder)) {
    const std::string name = file.filename();
    if (!name.ends_with(".safetensors") && !name.ends_with(".safetensors.index.json")) continue;
    const std::string stem = name.substr(0, name.find_first_of(".-"));
    if (stem == "model") return WeightsForm::kTransformers;
    if (stem == "consolidated") form = WeightsForm::kMistral;
  }
  return form;
}

JsonView config_of_params(const JsonView& params) {
  // Other tools have files of this name too.
  if (!params.is_object() || !params["dim"].present()) return params;
  const JsonView moe = params["moe"];
  const bool is_mixtral = !moe["expert_hidden_dim"].present();
  Json config{{"model_type", !moe.present() ? "mistral"
                             : is_mixtral   ? "mixtral"
                                            : "mistral4"},
              {"tie_word_embeddings", params["tied_embeddings"].boolean_or(false)}};
  copy_sizes(params, kSizes, config);
  copy_sizes(moe, kMoeSizes, config);
  if (moe.present() && !is_mixtral && !moe["num_shared_experts"].present())
    config["n_shared_experts"] = 0;
  if (moe["routed_scale"].present()) config["routed_scaling_factor"] = moe["routed_scale"].real();
  return JsonView::parse(compact(config), params.file()).or_else(params);
}

}  // namespace qc

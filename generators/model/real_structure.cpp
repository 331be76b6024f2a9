#include "generators/model/real_structure.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "references/formats/model_config.hpp"

namespace qc {
namespace {

// Well above any real model, and low enough that a mistyped config cannot fill the disk.
constexpr Index kMostLayers = 256;
constexpr Index kMostExperts = 1024;

bool has_shared_experts(const JsonView& text) {
  return text.first_of({"n_shared_experts", "shared_expert_intermediate_size"}).integer_or(0) > 0;
}

const ModelFamily& nearest_family(const JsonView& root, const JsonView& text, bool has_experts) {
  const std::string type = root["model_type"].text_or("");
  for (const ModelFamily& family : model_families()) {
    if (family.id == type && family.has_experts() == has_experts) return family;
  }
  if (has_experts && text["kv_lora_rank"].present()) return model_family("deepseek_v3");
  if (root["vision_config"].present())
    return model_family(has_experts ? "qwen3_vl_moe" : "qwen3_vl");
  if (!has_experts) return model_family("llama");
  if (has_shared_experts(text)) return model_family("qwen2_moe");
  return model_family(text["num_local_experts"].present() ? "mixtral" : "qwen3_moe");
}

}  // namespace

RealStructure::RealStructure(const std::filesystem::path& path) {
  const ModelConfig config(path);
  const JsonView& root = config.root();
  const JsonView text = config.text();
  layers = text["num_hidden_layers"].integer_in(1, kMostLayers);
  const JsonView count = expert_count_in(text);
  if (count.integer_or(0) != 0) {
    experts = count.integer_in(2, kMostExperts);
    top_k = text["num_experts_per_tok"].integer_in(1, experts);
  }
  family = &nearest_family(root, text, experts != 0);

  if (family->mixes_layers) {
    const std::vector<Index> listed = text["mlp_only_layers"].integers();
    const JsonView first_sparse = text["first_k_dense_replace"];
    if (first_sparse.present()) dense_layers = first_sparse.integer_in(0, layers - 1);
    while (dense_layers + 1 < layers && std::ranges::count(listed, dense_layers) != 0)
      ++dense_layers;
    if (std::ssize(listed) > dense_layers || text["decoder_sparse_step"].integer_or(1) != 1)
      differences.emplace_back("only the first layers can be dense: all the others have experts");
  }
  if (const std::string type = root["model_type"].text_or(""); type != family->id) {
    differences.push_back(
        fmt::format("model type '{}' is not known: the names are those of {}", type, family->id));
  }
  if (has_shared_experts(text) && family->shared_expert.empty())
    differences.emplace_back("the shared experts are left out");
  if (root["vision_config"].present() && !family->has_vision)
    differences.emplace_back("the vision tower is left out");
}

void RealStructure::apply_to(ModelShape& shape) const {
  shape.family = family;
  shape.layers = layers;
  shape.dense_layers = dense_layers;
  shape.experts = experts;
  shape.top_k = top_k;
}

}  // namespace qc

#include "generators/model/real_sizes.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "references/formats/layouts/decoder.hpp"
#include "references/formats/model_config.hpp"

namespace qc {
namespace {

// Well above any real model, and low enough that a mistyped config cannot fill the disk.
constexpr Index kWidest = 1 << 17;
constexpr Index kMostHeads = 1024;
constexpr Index kMostExperts = 4096;
constexpr Index kLargestMatrix = Index{1} << 30;
constexpr Index kLargestProjection = Index{1} << 34;

Index size_or(const JsonView& setting, Index fallback) {
  return setting.present() ? setting.integer_in(1, kWidest) : fallback;
}

std::vector<LinearSize> attention_in(const JsonView& text, Index hidden) {
  if (!text["num_attention_heads"].present()) return {};
  const Index heads = text["num_attention_heads"].integer_in(1, kMostHeads);
  const Index head = size_or(text["head_dim"], ceil_div(hidden, heads));
  const Index latent = size_or(text["kv_lora_rank"], 0);
  if (latent == 0) {
    return {{"q_proj", heads * head, hidden},
            {"k_proj", size_or(text["num_key_value_heads"], heads) * head, hidden},
            {"o_proj", hidden, heads * head}};
  }
  const Index rotated = size_or(text["qk_rope_head_dim"], 0);
  const Index plain = size_or(text["qk_nope_head_dim"], head);
  const Index value = size_or(text["v_head_dim"], head);
  const Index query = size_or(text["q_lora_rank"], 0);
  std::vector<LinearSize> sizes{{"kv_a_proj", latent + rotated, hidden},
                                {"kv_b_proj", heads * (plain + value), latent},
                                {"o_proj", hidden, heads * value}};
  if (query == 0) {
    sizes.push_back({"q_proj", heads * (plain + rotated), hidden});
  } else {
    sizes.push_back({"q_a_proj", query, hidden});
    sizes.push_back({"q_b_proj", heads * (plain + rotated), query});
  }
  return sizes;
}

std::optional<Scheme> first_scheme_in(const JsonView& quantization) {
  if (!quantization.present()) return std::nullopt;
  for (const JsonView& entry : scheme_entries(quantization)) {
    const std::optional<Scheme> scheme = scheme_of(quantization, entry);
    if (scheme && scheme->quantized()) return scheme;
  }
  return std::nullopt;
}

}  // namespace

RealSizes::RealSizes(const std::filesystem::path& path) {
  const ModelConfig config(path);
  const JsonView text = config.text();
  hidden = text["hidden_size"].integer_in(1, kWidest);
  std::vector<LinearSize> all = attention_in(text, hidden);
  const auto add_block = [&](const std::string& prefix, Index width) {
    all.push_back({prefix + "up_proj", width, hidden});
    all.push_back({prefix + "down_proj", hidden, width});
  };
  if (const Index width = size_or(text["intermediate_size"], 0); width != 0) add_block("", width);

  const JsonView count = expert_count_in(text);
  if (count.integer_or(0) != 0) {
    experts = count.integer_in(1, kMostExperts);
    top_k = text["num_experts_per_tok"].integer_in(1, experts);
    expert_width =
        text.first_of({"moe_intermediate_size", "intermediate_size"}).integer_in(1, kWidest);
    if (experts * expert_width * hidden > kLargestProjection)
      count.reject("makes a layer that is too large to generate");
    add_block("expert ", expert_width);
  }

  for (const LinearSize& linear : all) {
    if (linear.outputs * linear.inputs > kLargestMatrix) {
      text["hidden_size"].reject(fmt::format("makes {} {} by {}, which is too large to generate",
                                             linear.name, linear.outputs, linear.inputs));
    }
    const auto same = [&](const LinearSize& other) {
      return other.outputs == linear.outputs && other.inputs == linear.inputs;
    };
    if (std::ranges::none_of(linears, same)) linears.push_back(linear);
  }
  dtype = dtype_named(config.dtype_name().text_or(""));
  scheme = first_scheme_in(config.quantization());
}

}  // namespace qc

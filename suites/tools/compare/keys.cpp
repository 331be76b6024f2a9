#include "suites/tools/compare/keys.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "references/base/text.hpp"
#include "suites/tools/audit/module_names.hpp"

namespace qc::compare {
namespace {

/// The segments that tools add and drop in front of a name.
constexpr std::string_view kWrappers =
    "model language_model text_model thinker llm backbone transformer base_model module _orig_mod";

/// Segments that mean the same. The first of each row stands for all.
constexpr auto kSynonyms = std::to_array<std::string_view>({
    "mlp block_sparse_moe feed_forward moe",
    "shared_experts shared_expert share_expert shared_mlp",
    "gate router",
    "gate_proj w1",
    "up_proj w3",
    "down_proj w2 output_linear",
    "gate_up_proj input_linear",
    "qkv_proj qkv W_pack",
});

std::string_view usual_word(std::string_view segment) {
  static const auto usual = [] {
    std::map<std::string_view, std::string_view> words;
    for (const std::string_view row : kSynonyms) {
      for (const std::string_view word : split(row, ' ')) words[word] = split(row, ' ').front();
    }
    return words;
  }();
  const auto found = usual.find(segment);
  return found == usual.end() ? segment : found->second;
}

}  // namespace

std::string key_of(std::string_view name) {
  std::vector<std::string_view> path = split(name, '.');
  if (path.size() > 1 && path.back() == "weight") path.pop_back();
  while (path.size() > 1 && lists(kWrappers, path.front())) path.erase(path.begin());
  std::ranges::transform(path, path.begin(), usual_word);
  return fmt::format("{}", fmt::join(path, "."));
}

std::string expert_key(std::string_view stack, Index expert) {
  const std::string_view block = block_of(stack);
  return fmt::format("{}{}.{}{}", block, block.ends_with("experts") ? "" : ".experts", expert,
                     stack.substr(block.size()));
}

std::string_view stem_of(std::string_view key) {
  return key.ends_with(kBias) ? key.substr(0, key.size() - kBias.size()) : key;
}

std::string_view projection_of(std::string_view key) {
  return audit::last_segment(stem_of(key));
}

std::string_view block_of(std::string_view key) {
  const std::size_t dot = stem_of(key).rfind('.');
  return key.substr(0, dot == std::string_view::npos ? 0 : dot);
}

std::string_view layer_name_of(std::string_view key) {
  for (const std::string_view segment : split(key, '.')) {
    if (segment.find_first_not_of("0123456789") == std::string_view::npos)
      return key.substr(0, segment.end() - key.begin());
  }
  return {};
}

std::string sibling_of(std::string_view key, std::string_view projection) {
  const std::string_view stem = stem_of(key);
  return fmt::format("{}{}{}", stem.substr(0, stem.size() - projection_of(key).size()), projection,
                     key.substr(stem.size()));
}

std::string role_of(std::string_view key) {
  return audit::without_numbers(key);
}

}  // namespace qc::compare

#include "suites/tools/audit/layer_survey.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace qc::audit {
namespace {

/// A bias or a cache scale that is left over is not the module. Tensors under other names may be
/// weights in a format that is not known, and check_tensors() reports codes that are lost.
bool has_weights(const Module& module) {
  if (module.weights() != nullptr || module.has_lost_its_codes()) return true;
  return std::ranges::any_of(module.stored.tensors, [](const StoredTensor& tensor) {
    return !tensor.ending.ends_with("bias") && tensor.ending.find("scale") == std::string::npos;
  });
}

void add_to(Layer& layer, std::string_view name, const Module& module) {
  layer.modules.emplace_back(name, &module);
  // Real modules lie a few levels deep. The limit keeps the work small for any name.
  constexpr int kDeepest = 6;
  std::size_t start = 0;
  for (int depth = 0; depth < kDeepest && start < name.size(); ++depth) {
    const std::size_t end = std::min(name.find('.', start), name.size());
    layer.blocks[name.substr(0, start == 0 ? 0 : start - 1)].insert(
        name.substr(start, end - start));
    start = end + 1;
  }
}

}  // namespace

const Names& Layer::children_of(std::string_view block) const {
  static const Names none;
  const auto found = blocks.find(block);
  return found == blocks.end() ? none : found->second;
}

LayerSurvey::LayerSurvey(const Model& surveyed)
    : model(surveyed), architecture(model.architecture) {
  std::map<std::string_view, std::map<Index, Layer>> stacks;
  std::map<std::string_view, Index> sizes;
  for (const Module& module : model.modules) {
    if (module.place.region != Region::kText || !has_weights(module)) continue;
    if (const std::optional<LayerPath> path = layer_path_of(module.name())) {
      add_to(stacks[path->stack][path->number], path->rest, module);
      ++sizes[path->stack];
    } else {
      outside.push_back(&module);
    }
  }
  if (stacks.empty()) return;

  // An encoder or a codec may have layers too.
  const auto fits = [&](const auto& other) {
    return other.second.rbegin()->first + 1 == architecture.layers();
  };
  const auto best = std::ranges::max_element(
      stacks, {}, [&](const auto& other) { return std::pair(fits(other), sizes[other.first]); });
  in_doubt = stacks.size() > 1 && !fits(*best);
  stack = best->first;
  for (const auto& other : stacks) {
    if (other.first != stack && fits(other) &&
        other.second.begin()->second.children_of("") ==
            best->second.begin()->second.children_of(""))
      twin = other.first;
  }
  layers = std::move(best->second);
  for (auto& [number, layer] : layers) {
    layer.number = number;
    layer.name = fmt::format("{}.{}", stack, number);
    for (const auto& [block, children] : layer.blocks)
      children_anywhere[without_numbers(block)].insert(children.begin(), children.end());
  }
  // Mistral also publishes its models under names of its own.
  is_usual = architecture.has_usual_layers() &&
             has_any(in_any_layer(), {"self_attn", "mlp", "input_layernorm"});
}

bool LayerSurvey::lacks_layer(Index number) const {
  return number >= 0 && number < architecture.layers() && !layers.contains(number);
}

void LayerSurvey::report_missing(const Layer& layer, std::string_view name, std::string message,
                                 Findings& findings) const {
  const bool is_beside_gap = lacks_layer(layer.number - 1) || lacks_layer(layer.number + 1);
  findings.error("missing-module", path_of(layer.name, name), std::move(message),
                 is_beside_gap ? kGapCause : without_numbers(name));
}

const Words& mixer_names() {
  static const Words names{"self_attn", "attn",  "attention",  "self_attention",
                           "mixer",     "mamba", "linear_attn"};
  return names;
}

const Words& feed_forward_names() {
  static const Words names{"mlp", "feed_forward", "ffn", "block_sparse_moe", "moe", "mixer"};
  return names;
}

bool is_feed_forward(std::string_view block) {
  return std::ranges::count(feed_forward_names(), last_segment(block)) != 0 ||
         mentions(block, "expert") || mentions(block, "_mlp");
}

std::string path_of(std::string_view parent, std::string_view child) {
  return fmt::format("{}{}{}", parent, parent.empty() ? "" : ".", child);
}

std::string no_weights(std::string_view reason) {
  return fmt::format("{}, but the checkpoint has no weights for it.", reason);
}

}  // namespace qc::audit

#include "suites/tools/audit/layers.hpp"

#include <algorithm>
#include <charconv>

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

struct LayerPath {
  std::string_view stack;
  Index number = 0;
  std::string_view rest;
};

std::optional<LayerPath> layer_path_of(std::string_view name) {
  static const Names stacks{"layers", "layer", "blocks", "block", "h"};
  for (std::size_t dot = name.find('.'); dot != std::string_view::npos;
       dot = name.find('.', dot + 1)) {
    const std::size_t end = std::min(name.find('.', dot + 1), name.size());
    const std::optional<Index> number = number_in(name.substr(dot + 1, end - dot - 1));
    if (number && stacks.contains(last_segment(name.substr(0, dot))))
      return LayerPath{name.substr(0, dot), *number, name.substr(std::min(end + 1, name.size()))};
  }
  return std::nullopt;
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

std::optional<Index> number_in(std::string_view segment) {
  std::uint32_t number = 0;
  const auto [stop, error] = std::from_chars(segment.begin(), segment.end(), number);
  return error == std::errc() && stop == segment.end() ? std::optional<Index>(number)
                                                       : std::nullopt;
}

const Names& Layer::children_of(std::string_view block) const {
  static const Names none;
  const auto found = blocks.find(block);
  return found == blocks.end() ? none : found->second;
}

LayerStack language_layers(const Model& model) {
  LayerStack result;
  std::map<std::string_view, std::map<Index, Layer>> stacks;
  std::map<std::string_view, Index> sizes;
  for (const Module& module : model.modules) {
    if (module.place.region != Region::kText || !has_weights(module)) continue;
    if (const std::optional<LayerPath> path = layer_path_of(module.name())) {
      add_to(stacks[path->stack][path->number], path->rest, module);
      ++sizes[path->stack];
    } else {
      result.outside.push_back(&module);
    }
  }
  if (stacks.empty()) return result;

  // An encoder or a codec may have layers too.
  const auto fits = [&](const auto& stack) {
    return stack.second.rbegin()->first + 1 == model.architecture.layers();
  };
  const auto best = std::ranges::max_element(
      stacks, {}, [&](const auto& stack) { return std::pair(fits(stack), sizes[stack.first]); });
  result.in_doubt = stacks.size() > 1 && !fits(*best);
  result.name = best->first;
  result.layers = std::move(best->second);
  return result;
}

}  // namespace qc::audit

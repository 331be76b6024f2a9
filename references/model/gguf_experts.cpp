#include "references/model/gguf_experts.hpp"

#include <charconv>
#include <set>

#include <fmt/core.h>

namespace qc {

GgufExperts::GgufExperts(const GgufParts& parts, Index layer)
    : gate(parts.find(tensor_name(layer, "gate"))),
      up(parts.find(tensor_name(layer, "up"))),
      gate_up(parts.find(tensor_name(layer, "gate_up"))),
      down(parts.find(tensor_name(layer, "down"))) {}

std::vector<Index> GgufExperts::layers_in(const GgufParts& parts) {
  std::set<Index> layers;
  for (const GgufTensor* tensor : parts.tensors()) {
    const GgufName name(tensor->name);
    if (name.layer && name.role.starts_with("ffn_") && name.role.ends_with("_exps.weight"))
      layers.insert(*name.layer);
  }
  return {layers.begin(), layers.end()};
}

std::string GgufExperts::tensor_name(Index layer, std::string_view projection) {
  return fmt::format("blk.{}.ffn_{}_exps.weight", layer, projection);
}

Shape GgufExperts::shape_beside_down(const GgufTensor& tensor) const {
  const Shape& shape = down->shape;
  return {shape[0], (&tensor == gate_up ? 2 : 1) * shape[2], shape[1]};
}

GgufName::GgufName(std::string_view name) : role(name) {
  constexpr std::string_view kPrefix = "blk.";
  if (!name.starts_with(kPrefix)) return;
  const char* end = name.data() + name.size();
  Index number = 0;
  const auto [stop, error] = std::from_chars(name.data() + kPrefix.size(), end, number);
  if (error != std::errc() || stop == end || *stop != '.') return;
  layer = number;
  role.assign(stop + 1, end);
}

}  // namespace qc

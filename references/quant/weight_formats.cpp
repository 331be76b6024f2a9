#include "references/quant/weight_formats.hpp"

#include <vector>

#include <fmt/core.h>

#include "references/quant/activation_formats.hpp"

namespace qc {
namespace {

void add_integers(Index bits, bool symmetric, std::vector<WeightFormat>& all) {
  const auto add = [&](const std::string& unit, Index group_size, Index block_rows) {
    all.push_back({fmt::format("int{}-{}{}", bits, unit, symmetric ? "" : "-asymmetric"),
                   {Element::kInteger, bits, group_size, block_rows, symmetric}});
  };
  add("channel", 0, 1);
  add("tensor", 0, 0);
  for (const Index group : {32, 64, 128}) add(fmt::format("group{}", group), group, 1);
}

std::vector<WeightFormat> make_formats() {
  std::vector<WeightFormat> all;
  for (const Index bits : {2, 3, 4, 8}) {
    for (const bool symmetric : {true, false}) add_integers(bits, symmetric, all);
  }
  for (const auto& [name, element] :
       {std::pair("fp8", Element::kE4m3), std::pair("fp8fnuz", Element::kE4m3Fnuz)}) {
    all.push_back({fmt::format("{}-channel", name), {element, 8, 0, 1}});
    all.push_back({fmt::format("{}-tensor", name), {element, 8, 0, 0}});
    all.push_back({fmt::format("{}-block128", name), {element, 8, 128, 128}});
  }
  for (const char* id : {"mxfp8", "mxfp6-e3m2", "mxfp6-e2m3", "mxfp4", "nvfp4"})
    all.push_back({id, activations_named(id).value_or(ActivationQuantization())});
  for (const Index group : {64, 128})
    all.push_back({fmt::format("nf4-group{}", group), nf4_blocks(group)});
  return all;
}

}  // namespace

std::span<const WeightFormat> weight_formats() {
  static const std::vector<WeightFormat> all = make_formats();
  return all;
}

}  // namespace qc

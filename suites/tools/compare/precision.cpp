#include "suites/tools/compare/precision.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace qc::compare {
namespace {

/// The root mean square of an error that is even over one step.
const float kPerStep = 1 / std::sqrt(12.0F);
/// Quantizers keep scales above a small number, so weights near zero are rounded more coarsely.
constexpr float kLeastError = 1e-6F;

/// Codes that are not evenly spaced, with their errors on normally distributed weights.
struct Spacing {
  Element element;
  float of_value;
  float of_reach;
};

constexpr auto kSpacings = std::to_array<Spacing>({
    {Element::kE4m3, 0.027F, 0},
    {Element::kE4m3Fnuz, 0.027F, 0},
    {Element::kE3m2, 0.054F, 0.002F},
    {Element::kE2m3, 0.022F, 0.008F},
    {Element::kE2m1, 0.08F, 0.035F},
    {Element::kNf4, 0.04F, 0.032F},
});

float largest_scale(const WeightMatrix& weights, const Quantization& codes) {
  double largest = 0;
  for (Index block = 0; block < codes.blocks_in(weights.rows()); ++block) {
    for (Index group = 0; group < codes.groups_in(weights.cols()); ++group) {
      const double scale = std::abs(weights.group_at(block * codes.block_rows, group).scale);
      if (std::isfinite(scale)) largest = std::max(largest, scale);
    }
  }
  return largest;
}

}  // namespace

Precision precision_of(const DecodedModule& module) {
  const Quantization& codes = module.scheme.weights;
  Precision precision{.absolute = kLeastError,
                      .quantized = true,
                      .integer = codes.element == Element::kInteger,
                      .symmetric = codes.symmetric,
                      .group_size = codes.group_size};
  if (const auto* spacing = std::ranges::find(kSpacings, codes.element, &Spacing::element);
      spacing != kSpacings.end()) {
    precision.of_value = spacing->of_value;
    precision.of_reach = spacing->of_reach;
  } else {
    precision.of_reach = kPerStep * 2 / (power_of_two(static_cast<int>(codes.bits)) - 1);
  }
  // A scale that rows share cannot be told from one row. E4M3's least step is 2^-9 of its scale.
  if (codes.block_rows != 1) {
    const float step = largest_scale(*module.weights, codes) * (precision.integer ? 1 : 0x1p-9F);
    precision.absolute = std::max(kLeastError, kPerStep * step);
    precision.of_reach = 0;
  }
  return precision;
}

Precision precision_of(const BlockType& type, bool weighted) {
  if (!type.quantized()) return {};
  // With b bits to a weight, scales included, ggml's types leave about 2^(1 - b) of normally
  // distributed weights, whose largest in a block is `reach` standard deviations.
  const double bits = 8.0 * type.bytes / type.values;
  const double reach = std::sqrt(2 * std::log(type.values)) - 0.3;
  return {.of_reach = static_cast<float>(std::exp2(1 - bits) / reach),
          .absolute = kLeastError,
          .quantized = true,
          // Types of under 3.5 bits are seldom made without one, whatever the file says.
          .weighted = weighted || bits < 3.5,
          .group_size = type.values};
}

}  // namespace qc::compare

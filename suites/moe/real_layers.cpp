#include "suites/moe/real_layers.hpp"

#include <algorithm>

#include "references/formats/layouts/known_settings.hpp"

namespace qc {
namespace {

bool has_identical_units(const Expert& expert) {
  std::vector<double> first(expert.hidden());
  std::vector<double> other(expert.hidden());
  expert.up->dequantize_row(0, first);
  for (Index row = 1; row < expert.intermediate(); ++row) {
    expert.up->dequantize_row(row, other);
    if (other != first) return false;
  }
  return expert.intermediate() > 1;
}

}  // namespace

std::vector<Index> layers_to_check(const Checkpoint& checkpoint, Tier tier) {
  std::vector<Index> layers = MoeLayer::layers_in(checkpoint);
  const Index wanted = Index{3} << static_cast<int>(tier);
  if (tier == Tier::kFull || std::ssize(layers) <= wanted) return layers;
  std::vector<Index> sample(wanted);
  for (Index i = 0; i < wanted; ++i)
    sample[i] = layers[i * (std::ssize(layers) - 1) / (wanted - 1)];
  return sample;
}

ProductSpace::Axis checkpoint_axis(const Scope& scope) {
  return {"checkpoint",
          std::vector{std::filesystem::absolute(scope.checkpoint).lexically_normal().string()}};
}

MoeCase case_of(const MoeLayer& layer, Parallelism parallelism) {
  const Expert& expert = layer.experts().front();
  return {.scheme = layer.scheme(),
          .dtype = layer.dtype(),
          .experts = std::ssize(layer.experts()),
          .top_k = layer.top_k(),
          .hidden = expert.hidden(),
          .intermediate = expert.intermediate(),
          .parallelism = parallelism,
          .stacked = layer.stacked()};
}

MoeLayer layer_to_check(const Checkpoint& checkpoint, Index number) {
  MoeLayer layer(checkpoint, number);
  if (!std::ranges::all_of(layer.experts(), has_identical_units)) return layer;
  throw InputError(checkpoint.directory(),
                   "the experts of " + layer.block() +
                       " have the same weights in every row, so no error bound holds for them");
}

std::optional<std::string> objection_to(const Checkpoint& checkpoint, const MoeLayer& layer) {
  if (!layer.uniform()) return "several schemes in one layer";
  if (scales_divide(checkpoint.quantization_config())) return "scales that divide";
  return std::nullopt;
}

void require_even_split(const MoeCase& moe_case) {
  const auto [tp, ep] = moe_case.parallelism;
  if (moe_case.intermediate % tp != 0 || ep > moe_case.experts) {
    throw Skip("the layer does not split over that many ranks");
  }
}

}  // namespace qc

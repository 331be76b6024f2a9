#include "suites/moe/real_layers.hpp"

namespace qc {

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

void require_even_split(const MoeCase& moe_case) {
  const auto [tp, ep] = moe_case.parallelism;
  if (moe_case.intermediate % tp != 0 || ep > moe_case.experts) {
    throw Skip("the layer does not split over that many ranks");
  }
}

}  // namespace qc

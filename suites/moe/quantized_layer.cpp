#include "suites/moe/quantized_layer.hpp"

#include <algorithm>
#include <functional>

#include <fmt/format.h>

#include "suites/common/fp8_support.hpp"
#include "suites/common/fp8_mistakes.hpp"

namespace qc {
namespace {

enum class EpSplit { kAny, kEven };
constexpr EnumNames<EpSplit, 2> kEpSplitNames("split of experts", "any", "even");

ActivationQuantizers as_declared(ActivationQuantizers quantizers, const Declaration& declaration,
                                 DType fp8_type) {
  for (Quantizer* quantizer : {&quantizers.hidden_states, &quantizers.activated}) {
    if (quantizer->rule == ScaleRule::kMxEven) {
      quantizer->rule = declared_mx_rule(declaration);
    } else {
      quantizer->max = declared_max(declaration, fp8_type);
    }
  }
  return quantizers;
}

}  // namespace

QuantizedMoeSupport quantized_moe_support(const Declaration& declaration) {
  declaration.require({"fp8.moe_load", "fp8.moe_forward"});
  QuantizedMoeSupport support{
      fp8_support(declaration, "fp8.moe_load"), declaration.words("fp8.layouts"),
      declaration.integers("fp8.tp"), declaration.integers("fp8.ep"),
      kEpSplitNames.parse(declaration.text("fp8.ep_split")) == EpSplit::kEven};
  const std::vector<std::string> known = quantized_activation_layouts();
  for (const std::string& layout : support.layouts) {
    if (std::ranges::count(known, layout) != 0) continue;
    throw InputError(fmt::format("the implementation declares '{}' in fp8.layouts; there are: {}",
                                 layout, fmt::join(known, ", ")));
  }
  return support;
}

QuantizedLayer::QuantizedLayer(Trial& trial, LayerSource source, const MoeCase& layer,
                               DType fp8_type, const std::optional<StaticScales>& static_scales)
    : trial_(trial),
      source_(std::move(source)),
      parallelism_(layer.parallelism),
      quantizers_(as_declared(activation_quantizers(layer.scheme, fp8_type, static_scales),
                              trial.declaration(), fp8_type)) {
  trial.declaration().require({"fp8.moe_load", "fp8.moe_forward"});
  for (const Shard& shard : shards_of(source_.experts, parallelism_)) {
    const Params attributes{{"checkpoint", source_.checkpoint.string()},
                            {"layer", source_.layer},
                            {"block", source_.block},
                            {"fp8_type", std::string(name_of(fp8_type))},
                            {"tp_size", parallelism_.tp},
                            {"tp_rank", shard.tp_rank},
                            {"ep_size", parallelism_.ep},
                            {"ep_rank", shard.ep_rank}};
    Call call("fp8.moe_load");
    call.attributes = attributes;
    ranks_.push_back(trial.invoke(call).handle);
  }
}

Grid<double> QuantizedLayer::forward(const RoutedTokens& tokens) const {
  std::vector<Call> calls;
  calls.reserve(ranks_.size());
  for (const Handle rank : ranks_) calls.emplace_back("fp8.moe_forward", rank);
  return sum_over_ranks(trial_, calls, batch_of(tokens));
}

Estimates QuantizedLayer::expected(const RoutedTokens& tokens) const {
  return reference(source_.experts, tokens, quantizers_);
}

void QuantizedLayer::check(const RoutedTokens& tokens) const {
  trial_.expect_within(forward(tokens), expected(tokens), kMoeOutput,
                       quantized_layer_suspects(source_.experts, tokens, parallelism_, quantizers_,
                                                std::bind_front(&QuantizedLayer::reference, this)));
}

Estimates QuantizedLayer::reference(const std::vector<Expert>& experts, const RoutedTokens& tokens,
                                    const ActivationQuantizers& quantizers) const {
  return MoeReference(tokens.hidden_states.dtype(), trial_.declaration().numerics("fp8"))
      .forward(experts, tokens.hidden_states.to_grid(), tokens.routing, parallelism_, quantizers);
}

}  // namespace qc

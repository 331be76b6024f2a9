#include "suites/fp8/quantized_layer.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "suites/fp8/properties.hpp"

namespace qc {
namespace {

struct MxRule {
  std::string_view id;
  ScaleRule rule;
};
constexpr auto kMxRules = std::to_array<MxRule>({
    {"even", ScaleRule::kMxEven},
    {"floor", ScaleRule::kMxFloor},
    {"ceil", ScaleRule::kPowerOfTwo},
});

ActivationQuantizers as_declared(ActivationQuantizers quantizers, const Declaration& declaration,
                                 DType fp8_type) {
  for (Quantizer* quantizer : {&quantizers.hidden_states, &quantizers.activated}) {
    if (quantizer->rule == ScaleRule::kMxEven) {
      const std::string rule = declaration.text("fp8.mx_scale_rule", "even");
      quantizer->rule = find_by_id(kMxRules, rule, "MX scale rule").rule;
    } else {
      quantizer->max = declared_max(declaration, fp8_type);
    }
  }
  return quantizers;
}

/// Leaves every float32 as it is.
Quantizer no_quantizer() {
  return {kFloat32, ScaleRule::kStatic};
}

}  // namespace

QuantizedMoeSupport quantized_moe_support(const Declaration& declaration) {
  declaration.require({"fp8.moe_load", "fp8.moe_forward"});
  QuantizedMoeSupport support{
      fp8_support(declaration, "fp8.moe_load"), declaration.words("fp8.layouts", "fp8-block"),
      declaration.integers("fp8.tp", "1"), declaration.integers("fp8.ep", "1")};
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
  const Tensor& x = tokens.hidden_states;
  Call call("fp8.moe_forward");
  call.input("hidden_states", x)
      .input("topk_ids", Tensor::from_grid(DType::kI32, tokens.routing.experts))
      .input("topk_weights", Tensor::from_grid(DType::kF32, tokens.routing.weights))
      .output("output", x.dtype(), x.shape());
  Grid<double> sum(x.shape()[0], x.shape()[1]);
  for (const Handle rank : ranks_) {
    call.handle = rank;
    const Grid<double> part = trial_.invoke(call).outputs.at("output").to_grid();
    std::ranges::transform(sum.cells(), part.cells(), sum.cells().begin(), std::plus());
  }
  return sum;
}

Estimates QuantizedLayer::expected(const RoutedTokens& tokens) const {
  return reference(tokens, quantizers_);
}

void QuantizedLayer::check(const RoutedTokens& tokens) const {
  trial_.expect_within(forward(tokens), expected(tokens), kMoeOutput, suspects(tokens));
}

Estimates QuantizedLayer::reference(const RoutedTokens& tokens,
                                    const ActivationQuantizers& quantizers) const {
  return MoeReference(tokens.hidden_states.dtype(), trial_.declaration().numerics("fp8"))
      .forward(source_.experts, tokens.hidden_states.to_grid(), tokens.routing, parallelism_,
               quantizers);
}

std::vector<Suspect> QuantizedLayer::suspects(const RoutedTokens& tokens) const {
  std::vector<Suspect> result;
  const auto add = [&](const std::string& cause, const Quantizer& first, const Quantizer& second) {
    result.push_back({cause, [=, this, &tokens] { return reference(tokens, {first, second}); }});
  };
  auto [first, second] = quantizers_;
  add("the second GEMM's input is not quantized", first, no_quantizer());
  add("the first GEMM's input is not quantized", no_quantizer(), second);
  add("activations are not quantized", no_quantizer(), no_quantizer());
  if (first.max == kE2m1.max()) {
    for (const auto& [name, rule] : kMxRules) {
      first.rule = second.rule = rule;
      add(fmt::format("scales follow the rule '{}'; declare fp8.mx_scale_rule", name), first,
          second);
    }
  } else if (first.element.max() == kE4m3fnuz.max()) {
    for (const double max : {240, 224}) {
      first.max = second.max = max;
      add(fmt::format("codes end at {}; declare fp8.fnuz_max", max), first, second);
    }
  }
  return result;
}

}  // namespace qc

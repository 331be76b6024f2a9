// The MoE path on a checkpoint that the user gives, if its config asks for quantized activations.

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "generators/cases/quantize/quant_case.hpp"
#include "suites/common/fp8_support.hpp"
#include "suites/moe/quantized_layer.hpp"
#include "suites/moe/real_layers.hpp"

namespace qc {
namespace {

/// How compressed-tensors and Quark name the activations that go with each ScaleUnit.
constexpr std::array kStrategies{"tensor", "token", "group", "group"};
constexpr std::array kQuarkSchemes{"per_tensor", "per_channel", "per_group", "per_group"};

/// Their configs can pair any weights with any activations, and the reference knows the usual
/// pairs.
bool has_usual_activations(const JsonView& config, const Scheme& scheme) {
  const ScaleUnit weights = scale_unit_of(scheme);
  const bool stored = scheme.activations == Activations::kStatic;
  const auto unit = static_cast<std::size_t>(stored ? ScaleUnit::kTensor : weights);
  const auto in_same_groups = [&](const JsonView& inputs) {
    return stored || scheme.group_size == 0 ||
           inputs["group_size"].integer_or(0) == scheme.group_size;
  };
  if (stored && weights == ScaleUnit::kMx) return false;
  if (scheme.layout.starts_with("quark")) {
    const JsonView inputs = config["global_quant_config"]["input_tensors"];
    return inputs.is_object() && in_same_groups(inputs) &&
           inputs["qscheme"].text_or("") == kQuarkSchemes.at(unit) &&
           inputs["dtype"].text_or("") == (weights == ScaleUnit::kMx ? "fp4" : "fp8_e4m3");
  }
  return std::ranges::all_of(config["config_groups"].members(), [&](const auto& group) {
    const JsonView inputs = group.second["input_activations"];
    return !inputs.present() ||
           (inputs["type"].text_or("") == "float" && inputs["num_bits"].integer_or(0) == 8 &&
            inputs["symmetric"].boolean_or(true) &&
            inputs["strategy"].text_or("") == kStrategies.at(unit) && in_same_groups(inputs));
  });
}

/// Why the layer is not one to judge here, if it is not.
std::optional<std::string> reason_to_skip(const Checkpoint& checkpoint, const MoeLayer& layer,
                                          const QuantizedMoeSupport& support) {
  const Scheme& scheme = layer.scheme();
  if (scheme.activations == Activations::kFloat) return "the config leaves activations float";
  if (std::ranges::count(support.layouts, scheme.layout) == 0)
    return fmt::format("{} is not in fp8.layouts", scheme.layout);
  if (!layer.uniform()) return "the layer has several schemes";
  if (layer.experts().front().activation != Activation{}) return "the activation is not plain SiLU";
  if (scheme.activations == Activations::kStatic && !support.common.has("static-scales"))
    return "the feature static-scales is not declared";
  if (!has_usual_activations(checkpoint.quantization_config(), scheme))
    return "the config quantizes activations unlike the weights, and the reference cannot";
  return std::nullopt;
}

/// One quantization serves all experts, so engines take the largest scale that any of them stores.
StaticScales largest_input_scales(const Checkpoint& checkpoint, const std::string& block) {
  StaticScales scales{0, 0};
  for (const std::string& name : checkpoint.names_starting_with(block + ".experts.")) {
    if (!name.ends_with("input_scale")) continue;
    const bool down =
        name.ends_with(".w2.input_scale") || name.find(".down_proj") != std::string::npos;
    double& largest = down ? scales.activated : scales.hidden_states;
    const Tensor& stored = checkpoint.tensor(name);
    for (Index position = 0; position < stored.size(); ++position) {
      if (!(stored.at(position) > 0)) checkpoint.reject(name, "is not positive");
      largest = std::max(largest, stored.at(position));
    }
  }
  if (scales.hidden_states == 0 || scales.activated == 0) {
    throw InputError(checkpoint.directory(), "has no input_scale for the experts of " + block);
  }
  return scales;
}

void matches_reference(const Params& params, Trial& trial) {
  const Checkpoint checkpoint(params.text("checkpoint"));
  const Index number = params.integer("layer");
  const MoeLayer layer(checkpoint, number);
  const QuantizedMoeSupport support = quantized_moe_support(trial.declaration());
  if (const auto reason = reason_to_skip(checkpoint, layer, support)) throw Skip(*reason);

  MoeCase moe_case = case_of(layer, {support.tp.front(), support.ep.front()});
  moe_case.tokens = params.size("tokens");
  moe_case.seed = params.seed();
  require_even_split(moe_case);
  std::optional<StaticScales> static_scales;
  if (layer.scheme().activations == Activations::kStatic)
    static_scales = largest_input_scales(checkpoint, layer.block());

  std::optional<std::string> objection = objection_to(checkpoint, layer);
  if (!objection) objection = objection_to(moe_case, support);
  trial.allow_refusal_if(objection, [&] {
    const QuantizedLayer loaded(trial,
                                {checkpoint.directory(), number, layer.block(), layer.experts()},
                                moe_case, fp8_type_named(params.text("fp8_type")), static_scales);
    RoutedTokens tokens = make_tokens(moe_case);
    tokens.hidden_states = without_ties(tokens.hidden_states, loaded.quantizers().hidden_states);
    loaded.check(tokens);
  });
}

std::unique_ptr<CaseSpace> cases(const Scope& scope) {
  const QuantizedMoeSupport support = quantized_moe_support(scope.declaration);
  const Checkpoint checkpoint(scope.checkpoint);
  std::vector<Index> layers = layers_to_check(checkpoint, scope.tier);
  if (layers.empty()) throw Skip("the checkpoint has no layer with routed experts");
  std::optional<std::string> last_reason;
  std::erase_if(layers, [&](Index layer) {
    last_reason = reason_to_skip(checkpoint, layer_to_check(checkpoint, layer), support);
    return last_reason.has_value();
  });
  if (layers.empty()) throw Skip(last_reason.value_or(""));
  return std::make_unique<ProductSpace>(std::vector<ProductSpace::Axis>{
      checkpoint_axis(scope),
      {"layer", layers},
      {"tokens", std::vector<Index>{1, 5}},
      {"fp8_type", support.common.fp8_types},
  });
}

}  // namespace

Property fp8_checkpoint_property() {
  return {.id = "fp8.checkpoint",
          .summary = "a real w8a8 or w4a4 checkpoint's experts give the reference's output",
          .cases = 6,
          .space = cases,
          .check = matches_reference,
          .input = Input::kSafetensors};
}

}  // namespace qc

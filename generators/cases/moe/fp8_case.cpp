#include "generators/cases/moe/fp8_case.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "generators/cases/quantize/quant_case.hpp"
#include "generators/cases/linear/shuffles.hpp"
#include "generators/layouts/encoder.hpp"

namespace qc {
namespace {

/// Two codes are at least a sixteenth apart, and two scales a few roundings.
constexpr double kTieWidth = 1e-4;
/// More than a step of bfloat16, and well short of the next tie. Zero would leave a one-hot token
/// with nothing to show.
constexpr double kOffATie = 63.0 / 64;
/// About the largest activation of dense tokens, and of one-hot ones.
constexpr double kDenseActivation = 2;
constexpr double kProbeActivation = 16;

Scheme scheme_named(const std::string& layout, ScaleUnit unit) {
  const std::vector<std::string> layouts = quantized_activation_layouts();
  for (const Scheme& scheme : encoder_of(layout).schemes) {
    if (std::ranges::count(layouts, layout) != 0 && scale_unit_of(scheme) == unit) return scheme;
  }
  throw InputError(
      fmt::format("{} has no {} scales with quantized activations", layout, kScaleUnitNames(unit)));
}

/// Equal weights would put all of a token's activations on one side of a code's boundary together.
std::shared_ptr<const QuantizedMatrix> dithered(const QuantizedMatrix& constant, Random random) {
  auto result = std::make_shared<QuantizedMatrix>(constant);
  const Minifloat& element = constant.scheme.bits == 4 ? kE2m1 : kE4m3fn;
  for (float& level : result->levels.cells())
    level = static_cast<float>(element.round(level * random.uniform(0.5, 1.5)));
  return result;
}

std::vector<ExpertFacts> experts_of(const QuantizedMoeCase& moe_case) {
  const MoeCase& layer = moe_case.layer;
  std::vector<ExpertFacts> experts = make_experts(layer);
  MoeCase probe = layer;
  probe.data = MoeData::kGateProbe;
  const std::vector<ExpertFacts> readouts = moe_case.readout ? make_experts(probe) : experts;
  for (Index index = 0; ExpertFacts& expert : experts) {
    const Random random = Random(layer.seed).fork("dither", index);
    if (layer.data == MoeData::kGateProbe) expert.up = dithered(*expert.up, random);
    if (layer.data == MoeData::kUpProbe) expert.gate = dithered(*expert.gate, random);
    expert.down = readouts[index++].down;
  }
  return experts;
}

/// Every token gets a magnitude of its own, and so does every MX group of a dense one.
Tensor with_own_magnitudes(const Tensor& hidden_states, const MoeCase& layer) {
  constexpr Index kNarrowestGroup = 32;
  Random random = Random(layer.seed).fork("magnitudes");
  double of_token = 1;
  double of_group = 1;
  return Tensor::generate(layer.dtype, hidden_states.shape(), [&](Index position) {
    if (position % layer.hidden == 0) of_token = random.uniform(0.6, 1.2);
    if (position % kNarrowestGroup == 0 && !layer.is_probe()) of_group = random.uniform(0.3, 1.6);
    return hidden_states.at(position) * of_token * of_group;
  });
}

/// Real tokens overshoot the calibration now and then. Dense ones here always do, to need the
/// clamp.
StaticScales calibrate(const Tensor& hidden_states, const MoeCase& layer) {
  double amax = 0;
  for (Index position = 0; position < hidden_states.size(); ++position)
    amax = std::max(amax, std::abs(hidden_states.at(position)));
  Random random = Random(layer.seed).fork("calibration");
  const auto scale_for = [&](double range) {
    return round_to(layer.dtype, range * random.uniform(0.9, 1.1) / kE4m3fn.max());
  };
  return {scale_for(amax * (layer.is_probe() ? 1.25 : 0.75)),
          scale_for(layer.is_probe() ? kProbeActivation : kDenseActivation)};
}

}  // namespace

ScaleUnit scale_unit_of(const Scheme& scheme) {
  if (scheme.bits == 4) return ScaleUnit::kMx;
  if (scheme.group_size != 0) return ScaleUnit::kBlock;
  return scheme.block_rows == 0 ? ScaleUnit::kTensor : ScaleUnit::kChannel;
}

std::vector<std::string> quantized_activation_layouts() {
  return {"fp8-tensor", "fp8-channel", "fp8-block", "compressed-tensors-fp8",
          "quark-fp8",  "quark-mxfp4"};
}

QuantizedMoeCase QuantizedMoeCase::from(const Params& params) {
  const ScaleUnit unit = kScaleUnitNames.parse(params.text("scales"));
  const bool readout = params.text("data") == "readout";
  // Apart, since GCC 12 destroys a nested aggregate twice if a later member throws.
  const MoeCase layer{
      .scheme = scheme_named(params.text("layout"), unit),
      .dtype = params.dtype(),
      .experts = params.size("experts"),
      .top_k = params.size("top_k"),
      .hidden = params.size("hidden"),
      .intermediate = params.size("rank_intermediate") * params.size("tp"),
      .tokens = params.size("tokens"),
      .parallelism = {params.size("tp"), params.size("ep")},
      .data = readout ? MoeData::kDense : kMoeDataNames.parse(params.text("data")),
      .seed = params.seed(),
  };
  const QuantizedMoeCase result{
      layer,
      fp8_type_named(params.text("fp8_type")),
      params.flag("static_scales"),
      readout,
  };
  const Index multiple =
      std::max(layer.scheme.group_size, kShuffledByteMultiple * 8 / layer.scheme.bits);
  if (layer.hidden % multiple != 0 || layer.rank_intermediate() % multiple != 0 ||
      layer.top_k > layer.hidden || std::max(layer.top_k, layer.parallelism.ep) > layer.experts ||
      (result.static_scales && unit != ScaleUnit::kTensor)) {
    throw InputError("no such layer is generated: " + to_string(result));
  }
  return result;
}

std::string to_string(const QuantizedMoeCase& moe_case) {
  const bool mx = scale_unit_of(moe_case.layer.scheme) == ScaleUnit::kMx;
  return fmt::format("{}{}; {} activations with {} scales", to_string(moe_case.layer),
                     moe_case.readout ? "; read out by unit" : "",
                     mx ? "MXFP4" : name_of(moe_case.fp8_type),
                     moe_case.static_scales ? "static" : "dynamic");
}

QuantizedMoeData::QuantizedMoeData(const QuantizedMoeCase& moe_case)
    : experts(experts_of(moe_case)), tokens(make_tokens(moe_case.layer)) {
  const Tensor x = with_own_magnitudes(tokens.hidden_states, moe_case.layer);
  if (moe_case.static_scales) static_scales = calibrate(x, moe_case.layer);
  tokens.hidden_states = without_ties(
      x,
      activation_quantizers(moe_case.layer.scheme, moe_case.fp8_type, static_scales).hidden_states);
}

ActivationQuantizers activation_quantizers(const Scheme& scheme, DType fp8_type,
                                           const std::optional<StaticScales>& static_scales) {
  const ScaleUnit unit = scale_unit_of(scheme);
  Quantizer quantizer{minifloat_of(fp8_type), ScaleRule::kAmax,
                      unit == ScaleUnit::kTensor ? Quantizer::kWholeTensor : scheme.group_size};
  if (unit == ScaleUnit::kMx) quantizer = {kE2m1, ScaleRule::kMxEven, scheme.group_size};
  if (!static_scales) return {quantizer, quantizer};

  quantizer.rule = ScaleRule::kStatic;
  ActivationQuantizers result{quantizer, quantizer};
  // An fnuz code is worth half the fn code of the same bits.
  const double factor = fp8_type == DType::kF8E4M3Fnuz ? 2 : 1;
  result.hidden_states.static_scale = factor * static_scales->hidden_states;
  result.activated.static_scale = factor * static_scales->activated;
  return result;
}

Tensor without_ties(const Tensor& hidden_states, const Quantizer& quantizer) {
  const Estimates outcomes = quantizer.round_trip(exactly(hidden_states.to_grid()));
  return Tensor::generate(hidden_states.dtype(), hidden_states.shape(), [&](Index position) {
    const double value = hidden_states.at(position);
    return outcomes.cells()[position].worst > kTieWidth * std::abs(value) ? kOffATie * value
                                                                          : value;
  });
}

}  // namespace qc

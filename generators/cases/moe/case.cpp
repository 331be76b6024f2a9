#include "generators/cases/moe/case.hpp"

#include <algorithm>

#include "generators/layouts/encoder.hpp"
#include "generators/weights/exact.hpp"
#include "generators/weights/magnitudes.hpp"

namespace qc {
namespace {

/// What an extra needs of the rest of its case.
bool extra_fits(const MoeCase& c) {
  if (c.extra != MoeExtra::kNone && (c.is_probe() || !goes_with(c.extra, c.scheme))) return false;
  switch (c.extra) {
    case MoeExtra::kRelu2:
    case MoeExtra::kMixtralNames: return !c.stacked;
    case MoeExtra::kInputsFirst: return c.stacked;
    case MoeExtra::kShortRouterWeights: return c.dtype != DType::kF32;
    case MoeExtra::kWeightsOnInput: return c.top_k == 1;
    case MoeExtra::kPaddedBatch: return c.tokens > 1;
    case MoeExtra::kPartialGroup:
      return c.parallelism.tp == 1 && c.intermediate % c.scheme.weights.group_size != 0;
    default: return true;
  }
}

/// Whether a correct kernel can compute the case's values.
bool data_fits(const MoeCase& c) {
  const bool plain = c.extra == MoeExtra::kNone && !c.is_gpt_oss();
  if (c.data == MoeData::kExact &&
      (!plain || c.top_k > kMostExactChoices || !can_be_exact(c.scheme, c.dtype)))
    return false;
  constexpr Index kOfOutliers = 10;
  if (c.data == MoeData::kOutliers && may_limit_inputs(c.scheme, kOfOutliers)) return false;
  if (c.data == MoeData::kSignedScales && !may_have_negative_scales(c.scheme)) return false;
  if (c.exponents == MoeExponents()) return true;
  const auto [input, gate, up] = c.exponents;
  // Engines merge these scales of gate and up, so they must stay close.
  const bool merged =
      c.scheme.weights.by_tensor() || encoder_of(c.scheme.layout).has_matrix_scale || c.stacked;
  return plain && c.data == MoeData::kDense && (gate == up || !merged) &&
         holds_exponent({}, c.dtype, input) && holds_exponent(c.scheme, c.dtype, gate) &&
         holds_exponent(c.scheme, c.dtype, up) && !may_limit_inputs(c.scheme, input) &&
         !may_limit_inputs(c.scheme, c.exponents.activated());
}

}  // namespace

void MoeCase::fields(Fields& fields) {
  scheme_fields(fields, scheme);
  fields.dtype("dtype", dtype);
  fields.size("experts", experts);
  fields.size("top_k", top_k);
  fields.size("hidden", hidden);
  fields.size("intermediate", intermediate);
  fields.size("tokens", tokens);
  fields.size("tp", parallelism.tp);
  fields.size("ep", parallelism.ep);
  fields.choice("data", data, kMoeDataNames);
  fields.choice("routing", routing, kRoutingNames);
  fields.integer("layer", layer);
  fields.size("files", files);
  if (fields.optional("stacked", false)) fields.flag("stacked", stacked);
  if (fields.optional("extra", extra == MoeExtra::kNone))
    fields.choice("extra", extra, kMoeExtraNames);
  for (const auto& [name, exponent] :
       {std::pair("input_exponent", &exponents.input), std::pair("gate_exponent", &exponents.gate),
        std::pair("up_exponent", &exponents.up)}) {
    if (fields.optional(name, *exponent == 0)) fields.integer(name, *exponent);
  }
  if (fields.optional("sequence", !sequence)) fields.flag("sequence", sequence);
  if (fields.optional("batch", batch == 0)) fields.integer("batch", batch);
  fields.integer("seed", seed);
}

MoeCase MoeCase::from(const Params& params) {
  auto result = Fields::read<MoeCase>(params);
  if (!result.well_formed()) throw InputError("no such layer can exist: " + to_string(params));
  return result;
}

bool MoeCase::well_formed() const {
  const Encoder& encoder = encoder_of(scheme.layout);
  const ExpertStorage barred = stacked ? ExpertStorage::kOneByOne : ExpertStorage::kStacked;
  return can_be_generated(scheme) && !(stacked && scheme.has_static_activations()) &&
         encoder.expert_storage != barred && top_k <= std::min(experts, hidden) &&
         parallelism.ep <= experts && layer >= 0 && hidden % natural_size_unit(scheme) == 0 &&
         intermediate % intermediate_unit(scheme, extra) == 0 &&
         intermediate % parallelism.tp == 0 &&
         (routing != RoutingKind::kSomeEmpty || top_k < experts) && extra_fits(*this) &&
         data_fits(*this);
}

bool MoeCase::is_gpt_oss() const {
  return encoder_of(scheme.layout).expert_storage == ExpertStorage::kStacked;
}

Index MoeCase::tokens_to_cover() const {
  const Index inputs = data == MoeData::kDownProbe ? std::min(hidden, intermediate) : hidden;
  // SiLU flattens negative values, so each gate weight is seen under both signs.
  return inputs * ceil_div(experts, top_k) * (data == MoeData::kGateProbe ? 2 : 1);
}

Index intermediate_unit(const Scheme& scheme, MoeExtra extra) {
  return extra == MoeExtra::kPartialGroup ? encoder_of(scheme.layout).size_multiple
                                          : natural_size_unit(scheme);
}

}  // namespace qc

#include "generators/cases/moe/case.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "generators/layouts/encoder.hpp"
#include "generators/weights/scheme_params.hpp"
#include "references/base/counted.hpp"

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
      return c.parallelism.tp == 1 && c.intermediate % c.scheme.group_size != 0;
    default: return true;
  }
}

}  // namespace

MoeCase MoeCase::from(const Params& params) {
  const MoeCase result{
      .scheme = scheme_in(params),
      .dtype = params.dtype(),
      .experts = params.size("experts"),
      .top_k = params.size("top_k"),
      .hidden = params.size("hidden"),
      .intermediate = params.size("intermediate"),
      .tokens = params.size("tokens"),
      .parallelism = {params.size("tp"), params.size("ep")},
      .data = kMoeDataNames.parse(params.text("data")),
      .routing = kRoutingNames.parse(params.text("routing")),
      .layer = params.integer("layer"),
      .files = params.size("files"),
      .seed = params.seed(),
      .stacked = params.has("stacked") && params.flag("stacked"),
      .extra = params.has("extra") ? kMoeExtraNames.parse(params.text("extra")) : MoeExtra::kNone,
  };
  if (!result.well_formed()) throw InputError("no such layer can exist: " + to_string(result));
  return result;
}

Params MoeCase::params() const {
  Params rest{
      {"dtype", std::string(name_of(dtype))},
      {"experts", experts},
      {"top_k", top_k},
      {"hidden", hidden},
      {"intermediate", intermediate},
      {"tokens", tokens},
      {"tp", parallelism.tp},
      {"ep", parallelism.ep},
      {"data", kMoeDataNames(data)},
      {"routing", kRoutingNames(routing)},
      {"layer", layer},
      {"files", files},
      {"stacked", stacked},
      {"seed", seed},
  };
  if (extra != MoeExtra::kNone) rest.set("extra", kMoeExtraNames(extra));
  return with_scheme(scheme, rest);
}

bool MoeCase::well_formed() const {
  const Encoder& encoder = encoder_of(scheme.layout);
  const ExpertStorage barred = stacked ? ExpertStorage::kOneByOne : ExpertStorage::kStacked;
  return std::ranges::count(encoder.schemes, scheme) != 0 && encoder.expert_storage != barred &&
         top_k <= std::min(experts, hidden) && parallelism.ep <= experts && layer >= 0 &&
         hidden % natural_size_unit(scheme) == 0 &&
         intermediate % intermediate_unit(scheme, extra) == 0 &&
         intermediate % parallelism.tp == 0 &&
         (routing != RoutingKind::kSomeEmpty || top_k < experts) && extra_fits(*this);
}

Index MoeCase::tokens_to_cover() const {
  const Index inputs = data == MoeData::kDownProbe ? std::min(hidden, intermediate) : hidden;
  // SiLU flattens negative values, so each gate weight is seen under both signs.
  return inputs * ceil_div(experts, top_k) * (data == MoeData::kGateProbe ? 2 : 1);
}

Index natural_size_unit(const Scheme& scheme) {
  return std::lcm(
      encoder_of(scheme.layout).size_multiple,
      std::lcm(std::max<Index>(scheme.group_size, 1), std::max<Index>(scheme.block_rows, 1)));
}

Index intermediate_unit(const Scheme& scheme, MoeExtra extra) {
  return extra == MoeExtra::kPartialGroup ? encoder_of(scheme.layout).size_multiple
                                          : natural_size_unit(scheme);
}

std::string to_string(const Scheme& scheme) {
  if (!scheme.quantized()) return "float weights";
  std::string scales = fmt::format("group {}", scheme.group_size);
  if (scheme.block_rows > 1)
    scales = fmt::format("block {}x{}", scheme.block_rows, scheme.group_size);
  if (scheme.group_size == 0) scales = scheme.block_rows == 0 ? "per tensor" : "per channel";
  const std::vector<Scheme>& siblings = encoder_of(scheme.layout).schemes;
  if (siblings.front().bits != siblings.back().bits)
    scales += fmt::format(", {} bits", scheme.bits);
  return fmt::format("{} ({}, {}{})", scheme.layout, scheme.symmetric ? "symmetric" : "asymmetric",
                     scales, scheme.act_order ? ", act-order" : "");
}

std::string to_string(const MoeCase& moe_case) {
  std::string text = fmt::format(
      "{}, {}; {}, top-{}, hidden {}, intermediate {}; {}, {} data", to_string(moe_case.scheme),
      name_of(moe_case.dtype), counted(moe_case.experts, "expert"), moe_case.top_k, moe_case.hidden,
      moe_case.intermediate, counted(moe_case.tokens, "token"), kMoeDataNames(moe_case.data));
  if (moe_case.routing != RoutingKind::kRandom)
    text += ", routing " + kRoutingNames(moe_case.routing);
  if (moe_case.parallelism.tp > 1) text += fmt::format("; TP {}", moe_case.parallelism.tp);
  if (moe_case.parallelism.ep > 1) text += fmt::format("; EP {}", moe_case.parallelism.ep);
  if (moe_case.layer > 0) text += fmt::format("; layer {}", moe_case.layer);
  if (moe_case.stacked) text += "; stacked";
  if (moe_case.extra != MoeExtra::kNone) text += "; " + kMoeExtraNames(moe_case.extra);
  if (moe_case.files > 1) text += fmt::format("; {} files", moe_case.files);
  return text;
}

}  // namespace qc

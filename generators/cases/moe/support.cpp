#include "generators/cases/moe/support.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include <fmt/core.h>

#include "generators/cases/linear/shuffles.hpp"
#include "generators/layouts/encoder.hpp"

namespace qc {
namespace {

constexpr std::string_view kStacked = "stacked";
constexpr std::string_view kWeightOnly = "weight-only";

bool lacks(const auto& list, const auto& item) {
  return std::ranges::count(list, item) == 0;
}

/// What all of a layout's schemes share comes with the layout, and need not be declared.
bool implied(const Scheme& scheme, const std::function<bool(const Scheme&)>& shares) {
  return std::ranges::all_of(encoder_of(scheme.layout).schemes, shares);
}

/// No engine runs such a layout with float activations.
bool always_has_integer_activations(const Encoder& encoder) {
  return encoder.activations == AsksForActivations::kAlways &&
         encoder.schemes.front().weights.element == Element::kInteger;
}

/// The scheme as it is, and with each way to quantize its activations to one of these types.
std::vector<Scheme> with_activations(const Scheme& plain, const std::vector<Element>& elements) {
  const ActivationQuantization usual = usual_activations(plain.weights);
  std::vector<ActivationQuantization> ways{static_activations(plain.weights)};
  // Where the config could say it either way, checkpoints by tensor are static.
  if (!usual.by_tensor() || encoder_of(plain.layout).activations == AsksForActivations::kAlways)
    ways.insert(ways.begin(), usual);
  std::vector<Scheme> schemes{plain};
  for (const ActivationQuantization& way : ways) {
    for (const Element element : elements) {
      Scheme scheme = plain;
      scheme.activations.emplace(way).element = element;
      if (can_be_generated(scheme)) schemes.push_back(scheme);
    }
  }
  return schemes;
}

}  // namespace

std::vector<std::string> features_of(const Scheme& scheme) {
  std::vector<std::string> features;
  if (!scheme.weights.symmetric) features.emplace_back("asymmetric");
  if (scheme.act_order) features.emplace_back("act-order");
  if (scheme.weights.block_rows != 1) {
    features.emplace_back(scheme.weights.block_rows == 0 ? "tensor" : "block");
  } else if (scheme.quantized() && scheme.weights.group_size == 0) {
    features.emplace_back("channel");
  }
  return features;
}

std::vector<std::string> moe_features() {
  std::set<std::string> known;
  for (const std::string& feature : MoeSupport().with_every_scheme().features)
    known.insert(feature);
  for (const auto feature :
       {kStacked, kWeightOnly, kRoutedScaling, kNanLogits, kGroupedRouting, kStrictLoading})
    known.emplace(feature);
  for (const MoeExtra extra : moe_extras()) {
    if (!MoeSupport().takes(extra)) known.insert(kMoeExtraNames(extra));
  }
  return {known.begin(), known.end()};
}

void MoeSupport::validate() const {
  if (!tp_with_ep && (lacks(tp, 1) || lacks(ep, 1)))
    throw InputError("moe.tp_with_ep is no, so moe.tp and moe.ep must both hold 1");
}

MoeSupport MoeSupport::with_every_scheme() const {
  MoeSupport all = *this;
  for (const Encoder& encoder : encoders()) {
    if (encoder.expert_storage == ExpertStorage::kStacked ||
        always_has_integer_activations(encoder))
      continue;
    all.layouts.push_back(encoder.id);
    for (const Scheme& scheme : encoder.schemes) {
      all.bits.push_back(scheme.weights.bits);
      all.group_sizes.push_back(scheme.weights.group_size);
      std::ranges::copy(features_of(scheme), std::back_inserter(all.features));
    }
  }
  return all;
}

std::vector<Scheme> MoeSupport::schemes() const {
  std::vector<Scheme> declared;
  for (const Encoder& encoder : encoders()) {
    if (lacks(layouts, encoder.id)) continue;
    for (const Scheme& plain : encoder.schemes) {
      std::ranges::copy_if(with_activations(plain, activations), std::back_inserter(declared),
                           [&](const Scheme& scheme) { return !unsupported(scheme); });
    }
  }
  return declared;
}

Index MoeSupport::size_unit(const Scheme& scheme) const {
  // Kernels for FP8 and FP4 activations read their weights shuffled.
  const bool shuffled = scheme.activations && scheme.weights.element != Element::kInteger;
  const Index unit = shuffled ? kShuffledByteMultiple * 8 / scheme.weights.bits : 1;
  return std::lcm(std::lcm(size_multiple, unit), natural_size_unit(scheme));
}

Index MoeSupport::intermediate_unit(const Scheme& scheme, MoeExtra extra) const {
  if (extra != MoeExtra::kPartialGroup) return size_unit(scheme);
  return std::lcm(size_multiple, qc::intermediate_unit(scheme, extra));
}

std::vector<Scheme> MoeSupport::schemes_with(MoeExtra extra) const {
  if (!takes(extra) || (extra == MoeExtra::kInputsFirst && !takes_stacked())) return {};
  if (extra == MoeExtra::kShortRouterWeights && dtypes == std::vector{DType::kF32}) return {};
  std::vector<Scheme> fitting = schemes();
  std::erase_if(fitting, [&](const Scheme& scheme) {
    if (!goes_with(extra, scheme)) return true;
    return extra == MoeExtra::kPartialGroup &&
           (lacks(tp, 1) || intermediate_unit(scheme, extra) % scheme.weights.group_size == 0);
  });
  return fitting;
}

bool MoeSupport::has(std::string_view feature) const {
  return !lacks(features, feature);
}

bool MoeSupport::takes(MoeExtra extra) const {
  // Whoever takes zero points takes any values of them.
  return extra == MoeExtra::kNone || extra == MoeExtra::kZeroPointsAllZero ||
         has(kMoeExtraNames(extra));
}

bool MoeSupport::takes_stacked() const {
  return has(kStacked);
}

bool MoeSupport::takes_weight_only() const {
  return has(kWeightOnly);
}

bool MoeSupport::can_be_judged_in(const Scheme& scheme) const {
  if (scheme.activations) {
    return !lacks(activations, scheme.activations->element) &&
           (!scheme.has_static_activations() || has(kStaticScales));
  }
  const Encoder& encoder = encoder_of(scheme.layout);
  if (!float_activations || always_has_integer_activations(encoder)) return false;
  return encoder.activations != AsksForActivations::kAlways || takes_weight_only();
}

std::optional<std::string> MoeSupport::unsupported(const Scheme& scheme) const {
  if (lacks(layouts, scheme.layout)) return "layout " + scheme.layout;
  if (!can_be_judged_in(scheme)) return "quantized activations";
  for (const std::string& feature : features_of(scheme)) {
    const auto has_it = [&](const Scheme& other) { return !lacks(features_of(other), feature); };
    if (lacks(features, feature) && !implied(scheme, has_it)) return feature;
  }
  const auto same_bits = [&](const Scheme& other) {
    return other.weights.bits == scheme.weights.bits;
  };
  if (lacks(bits, scheme.weights.bits) && !implied(scheme, same_bits))
    return fmt::format("{} bits", scheme.weights.bits);

  const auto same_group = [&](const Scheme& other) {
    return other.weights.group_size == 0 || other.weights.group_size == scheme.weights.group_size;
  };
  if (scheme.weights.group_size != 0 && lacks(group_sizes, scheme.weights.group_size) &&
      !implied(scheme, same_group)) {
    return fmt::format("group {}", scheme.weights.group_size);
  }
  return std::nullopt;
}

std::optional<std::string> MoeSupport::unsupported(const MoeCase& moe_case) const {
  if (auto unsupported_reason = unsupported(moe_case.scheme)) return unsupported_reason;
  if (moe_case.stacked && !moe_case.is_gpt_oss() && !takes_stacked()) return "stacked experts";
  if (lacks(dtypes, moe_case.dtype)) return std::string(name_of(moe_case.dtype));
  if (lacks(tp, moe_case.parallelism.tp)) return fmt::format("TP {}", moe_case.parallelism.tp);
  if (lacks(ep, moe_case.parallelism.ep)) return fmt::format("EP {}", moe_case.parallelism.ep);
  if (auto unsupported_reason = unsupported_split(moe_case.parallelism, moe_case.experts))
    return unsupported_reason;
  if (!takes(moe_case.extra)) return kMoeExtraNames(moe_case.extra);
  const Index unit = size_unit(moe_case.scheme);
  const Index inner_unit = intermediate_unit(moe_case.scheme, moe_case.extra);
  if (moe_case.hidden % unit != 0 ||
      moe_case.intermediate % (inner_unit * moe_case.parallelism.tp) != 0) {
    return fmt::format("sizes on a rank that are not multiples of {}", unit);
  }
  return std::nullopt;
}

std::optional<std::string> MoeSupport::unsupported_split(Parallelism parallelism,
                                                         Index experts) const {
  if (!tp_with_ep && parallelism.tp > 1 && parallelism.ep > 1) return "TP with EP";
  if (!uneven_ep && experts % parallelism.ep != 0) return "experts that do not divide over EP";
  return std::nullopt;
}

}  // namespace qc

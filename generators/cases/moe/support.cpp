#include "generators/cases/moe/support.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include <fmt/core.h>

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

}  // namespace

std::vector<std::string> features_of(const Scheme& scheme) {
  std::vector<std::string> features;
  if (!scheme.symmetric) features.emplace_back("asymmetric");
  if (scheme.act_order) features.emplace_back("act-order");
  if (scheme.block_rows != 1) {
    features.emplace_back(scheme.block_rows == 0 ? "tensor" : "block");
  } else if (scheme.quantized() && scheme.group_size == 0) {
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
    if (encoder.expert_storage == ExpertStorage::kStacked) continue;
    all.layouts.push_back(encoder.id);
    for (const Scheme& scheme : encoder.schemes) {
      all.bits.push_back(scheme.bits);
      all.group_sizes.push_back(scheme.group_size);
      std::ranges::copy(features_of(scheme), std::back_inserter(all.features));
    }
  }
  return all;
}

std::vector<Scheme> MoeSupport::schemes() const {
  std::vector<Scheme> declared;
  for (const Encoder& encoder : encoders()) {
    std::ranges::copy_if(encoder.schemes, std::back_inserter(declared),
                         [&](const Scheme& scheme) { return !objection_to(scheme); });
  }
  return declared;
}

Index MoeSupport::size_unit(const Scheme& scheme) const {
  return std::lcm(size_multiple, natural_size_unit(scheme));
}

Index MoeSupport::intermediate_unit(const Scheme& scheme, MoeExtra extra) const {
  return std::lcm(size_multiple, qc::intermediate_unit(scheme, extra));
}

std::vector<Scheme> MoeSupport::schemes_with(MoeExtra extra) const {
  if (!takes(extra) || (extra == MoeExtra::kInputsFirst && !takes_stacked())) return {};
  if (extra == MoeExtra::kShortRouterWeights && dtypes == std::vector{DType::kF32}) return {};
  std::vector<Scheme> fitting = schemes();
  std::erase_if(fitting, [&](const Scheme& scheme) {
    if (!goes_with(extra, scheme)) return true;
    return extra == MoeExtra::kPartialGroup &&
           (lacks(tp, 1) || intermediate_unit(scheme, extra) % scheme.group_size == 0);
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

bool MoeSupport::can_be_judged_in(const Scheme& scheme) const {
  return scheme.activations == Activations::kFloat || has(kWeightOnly);
}

std::optional<std::string> MoeSupport::objection_to(const Scheme& scheme) const {
  if (lacks(layouts, scheme.layout)) return "layout " + scheme.layout;
  if (!can_be_judged_in(scheme)) return "quantized activations";
  for (const std::string& feature : features_of(scheme)) {
    const auto has_it = [&](const Scheme& other) { return !lacks(features_of(other), feature); };
    if (lacks(features, feature) && !implied(scheme, has_it)) return feature;
  }
  const auto same_bits = [&](const Scheme& other) { return other.bits == scheme.bits; };
  if (lacks(bits, scheme.bits) && !implied(scheme, same_bits))
    return fmt::format("{} bits", scheme.bits);

  const auto same_group = [&](const Scheme& other) {
    return other.group_size == 0 || other.group_size == scheme.group_size;
  };
  if (scheme.group_size != 0 && lacks(group_sizes, scheme.group_size) &&
      !implied(scheme, same_group)) {
    return fmt::format("group {}", scheme.group_size);
  }
  return std::nullopt;
}

std::optional<std::string> MoeSupport::objection_to(const MoeCase& moe_case) const {
  if (auto objection = objection_to(moe_case.scheme)) return objection;
  if (moe_case.stacked && !moe_case.is_gpt_oss() && !takes_stacked()) return "stacked experts";
  if (lacks(dtypes, moe_case.dtype)) return std::string(name_of(moe_case.dtype));
  if (lacks(tp, moe_case.parallelism.tp)) return fmt::format("TP {}", moe_case.parallelism.tp);
  if (lacks(ep, moe_case.parallelism.ep)) return fmt::format("EP {}", moe_case.parallelism.ep);
  if (auto objection = objection_to_split(moe_case.parallelism, moe_case.experts)) return objection;
  if (!takes(moe_case.extra)) return kMoeExtraNames(moe_case.extra);
  const Index unit = size_unit(moe_case.scheme);
  const Index inner_unit = intermediate_unit(moe_case.scheme, moe_case.extra);
  if (moe_case.hidden % unit != 0 ||
      moe_case.intermediate % (inner_unit * moe_case.parallelism.tp) != 0) {
    return fmt::format("sizes on a rank that are not multiples of {}", unit);
  }
  return std::nullopt;
}

std::optional<std::string> MoeSupport::objection_to_split(Parallelism parallelism,
                                                          Index experts) const {
  if (!tp_with_ep && parallelism.tp > 1 && parallelism.ep > 1) return "TP with EP";
  if (!uneven_ep && experts % parallelism.ep != 0) return "experts that do not divide over EP";
  return std::nullopt;
}

}  // namespace qc

#include "generators/moe/support.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "generators/layouts/encoder.hpp"

namespace qc {
namespace {

template <class T>
bool lacks(const std::vector<T>& list, const T& item) {
  return std::ranges::count(list, item) == 0;
}

}  // namespace

std::vector<std::string> features_of(const Scheme& scheme) {
  std::vector<std::string> features;
  if (!scheme.symmetric) features.emplace_back("asymmetric");
  if (scheme.act_order) features.emplace_back("act-order");
  if (scheme.quantized() && scheme.group_size == 0) features.emplace_back("channel");
  return features;
}

void MoeSupport::validate() const {
  for (const std::string& layout : layouts) encoder_of(layout);
  const std::vector<std::string> known = MoeSupport().with_every_scheme().features;
  for (const std::string& feature : features) {
    if (lacks(known, feature)) throw InputError("there is no feature '" + feature + "' to declare");
  }
}

MoeSupport MoeSupport::with_every_scheme() const {
  MoeSupport all = *this;
  for (const Encoder& encoder : encoders()) {
    all.layouts.push_back(encoder.id);
    for (const Scheme& scheme : encoder.schemes) {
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
  return std::lcm(size_multiple, std::lcm(std::max<Index>(scheme.group_size, 1),
                                          std::max<Index>(scheme.block_rows, 1)));
}

std::optional<std::string> MoeSupport::objection_to(const Scheme& scheme) const {
  if (lacks(layouts, scheme.layout)) return "layout " + scheme.layout;
  for (const std::string& feature : features_of(scheme)) {
    if (lacks(features, feature)) return feature;
  }
  if (scheme.group_size != 0 && lacks(group_sizes, scheme.group_size)) {
    return fmt::format("group {}", scheme.group_size);
  }
  return std::nullopt;
}

std::optional<std::string> MoeSupport::objection_to(const MoeCase& moe_case) const {
  if (auto objection = objection_to(moe_case.scheme)) return objection;
  if (lacks(dtypes, moe_case.dtype)) return std::string(name_of(moe_case.dtype));
  if (lacks(tp, moe_case.parallelism.tp)) return fmt::format("TP {}", moe_case.parallelism.tp);
  if (lacks(ep, moe_case.parallelism.ep)) return fmt::format("EP {}", moe_case.parallelism.ep);
  const Index unit = size_unit(moe_case.scheme);
  if (moe_case.hidden % unit != 0 ||
      moe_case.intermediate % (unit * moe_case.parallelism.tp) != 0) {
    return fmt::format("sizes on a rank that are not multiples of {}", unit);
  }
  return std::nullopt;
}

}  // namespace qc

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

bool lacks(const auto& list, const auto& item) {
  return std::ranges::count(list, item) == 0;
}

}  // namespace

std::vector<std::string> moe_features() {
  const std::vector<std::string> of_schemes = scheme_features();
  std::set<std::string> known(of_schemes.begin(), of_schemes.end());
  for (const auto feature : {kStacked, kRoutedScaling, kNanLogits, kGroupedRouting, kStrictLoading})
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

Index MoeSupport::size_unit(const Scheme& scheme) const {
  // Kernels for FP8 and FP4 activations read their weights shuffled.
  const Index unit =
      has_usual_activations(scheme) ? kShuffledByteMultiple * 8 / scheme.weights.bits : 1;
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

bool MoeSupport::takes(MoeExtra extra) const {
  // Whoever takes zero points takes any values of them.
  return extra == MoeExtra::kNone || extra == MoeExtra::kZeroPointsAllZero ||
         has(kMoeExtraNames(extra));
}

bool MoeSupport::takes_stacked() const {
  return has(kStacked);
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

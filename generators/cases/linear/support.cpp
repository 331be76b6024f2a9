#include "generators/cases/linear/support.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

namespace qc {
namespace {

bool may_end_in_a_group(const LinearSupport& support, const LinearCase& layer) {
  return support.has(kPartialGroupFeature) && layer.n_parts() * layer.k_parts() == 1;
}

}  // namespace

Index LinearSupport::n_unit(const LinearCase& layer) const {
  return layer.n_parts() *
         std::lcm(n_multiple, natural_n_unit(layer.scheme, may_end_in_a_group(*this, layer)));
}

Index LinearSupport::k_unit(const LinearCase& layer) const {
  return layer.k_parts() *
         std::lcm(k_multiple, natural_k_unit(layer.scheme, may_end_in_a_group(*this, layer)));
}

std::optional<std::string> LinearSupport::unsupported(const LinearCase& layer) const {
  if (auto reason = unsupported(layer.scheme)) return reason;
  if (std::ranges::count(dtypes, layer.dtype) == 0) return std::string(name_of(layer.dtype));
  if (layer.bias && !has(kBias)) return std::string(kBias);
  if (std::ranges::count(tp, layer.tp) == 0) return fmt::format("TP {}", layer.tp);
  if (layer.n % n_unit(layer) != 0)
    return fmt::format("an N that is no multiple of {}", n_unit(layer) / layer.n_parts());
  if (layer.k % k_unit(layer) != 0)
    return fmt::format("a K that is no multiple of {}", k_unit(layer) / layer.k_parts());
  return std::nullopt;
}

}  // namespace qc

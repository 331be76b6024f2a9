#include "generators/space/sizes.hpp"

#include <algorithm>

namespace qc {

Index WantedSize::in_units_of(Index unit) const {
  return unit * std::max<Index>(or_less ? size / unit : ceil_div(size, unit), 1);
}

std::string WantedSize::name() const {
  if (or_less) return "below " + std::to_string(size + 1);
  return size % 2 == 0 ? std::to_string(size) : "above " + std::to_string(size - 1);
}

std::vector<WantedSize> around_powers_of_two(Index lowest, Index highest) {
  std::vector<WantedSize> sizes;
  for (Index power = lowest; power <= highest; power *= 2)
    sizes.insert(sizes.end(), {{power - 1, true}, {power}, {power + 1}});
  return sizes;
}

}  // namespace qc

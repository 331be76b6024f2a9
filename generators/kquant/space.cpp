#include "generators/kquant/space.hpp"

namespace qc {

std::vector<std::string> CombinationSpace::edge_classes() const {
  std::vector<std::string> classes = product_.edge_classes();
  for (const Combination& combination : combinations_) classes.push_back(combination.name);
  return classes;
}

std::vector<std::string> CombinationSpace::classify(const Params& params) const {
  std::vector<std::string> classes = product_.classify(params);
  for (const Combination& combination : combinations_) {
    if (combination.holds(params)) classes.push_back(combination.name);
  }
  return classes;
}

}  // namespace qc

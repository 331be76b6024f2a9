#include "generators/listed_space.hpp"

#include <algorithm>

namespace qc {

std::vector<std::string> ListedSpace::edge_classes() const {
  std::vector<std::string> classes;
  for (const Entry& entry : entries_) {
    if (!entry.edge_class.empty()) classes.push_back(entry.edge_class);
  }
  return classes;
}

std::vector<std::string> ListedSpace::classify(const Params& params) const {
  const auto is_kept = [&](const Params::Entry& listed) {
    return listed.first == "seed" || std::ranges::count(params.entries(), listed) != 0;
  };
  for (const Entry& entry : entries_) {
    if (!entry.edge_class.empty() && std::ranges::all_of(entry.params.entries(), is_kept))
      return {entry.edge_class};
  }
  return {};
}

}  // namespace qc

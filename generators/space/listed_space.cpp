#include "generators/space/listed_space.hpp"

namespace qc {

std::vector<std::string> ListedSpace::edge_classes() const {
  std::vector<std::string> classes;
  for (const Entry& entry : entries_) {
    if (!entry.edge_class.empty()) classes.push_back(entry.edge_class);
  }
  return classes;
}

std::vector<std::string> ListedSpace::classify(const Params& params) const {
  for (const Entry& entry : entries_) {
    if (!entry.edge_class.empty() && params.includes(entry.params)) return {entry.edge_class};
  }
  return {};
}

}  // namespace qc

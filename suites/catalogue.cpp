#include "suites/catalogue.hpp"

#include <algorithm>

namespace qc {

const std::vector<Suite>& all_suites() {
  static const std::vector<Suite> suites = [] {
    std::vector<Suite> made;
    for (const auto make : RegisteredSuite::all()) made.push_back(make());
    std::ranges::sort(made, {}, &Suite::id);
    return made;
  }();
  return suites;
}

const Suite& suite_of(std::string_view property) {
  return find_by_id(all_suites(), property.substr(0, property.find('.')), "suite");
}

const Property& property_named(std::string_view property) {
  return find_by_id(suite_of(property).properties, property, "property");
}

}  // namespace qc

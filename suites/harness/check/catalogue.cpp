#include "suites/harness/check/catalogue.hpp"

#include <algorithm>
#include <iterator>
#include <set>
#include <tuple>

#include <fmt/format.h>

namespace qc {

const std::vector<Suite>& all_suites() {
  static const std::vector<Suite> suites = [] {
    std::vector<Suite> parts;
    for (const auto make : RegisteredSuite::all())
      std::ranges::move(make(), std::back_inserter(parts));
    std::ranges::sort(parts, {},
                      [](const Suite& part) { return std::tie(part.id, part.position); });
    std::vector<Suite> made;
    for (Suite& part : parts) {
      if (made.empty() || made.back().id != part.id) made.push_back({.id = part.id});
      Suite& suite = made.back();
      suite.summary += part.summary;
      for (Property& property : part.properties) property.coverage = part.coverage;
      std::ranges::move(part.properties, std::back_inserter(suite.properties));
      std::ranges::move(part.parameters, std::back_inserter(suite.parameters));
    }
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

const Property& property_of_case(std::string_view property, const Params& params) {
  const Property& named = property_named(property);
  Words known = suite_of(property).parameters;
  if (params.has("property"))
    std::ranges::copy(suite_of(params.text("property")).parameters, std::back_inserter(known));
  for (const auto& [name, value] : params.entries()) require_name(name, known, "parameter");
  return named;
}

Words all_property_ids() {
  Words ids;
  for (const Suite& suite : all_suites())
    std::ranges::move(ids_of(suite.properties), std::back_inserter(ids));
  return ids;
}

void require_suite_or_property(const std::string& name) {
  const Words properties = all_property_ids();
  const auto lacks_its_suite = [&](const std::string& id) { return id.ends_with("." + name); };
  const Words suites = ids_of(all_suites());
  if (std::ranges::count(suites, name) != 0) return;
  if (name.find('.') != std::string::npos || std::ranges::any_of(properties, lacks_its_suite)) {
    require_name(name, properties, "property");
  } else {
    require_name(name, suites, "suite");
  }
}

bool selects(std::string_view name, std::string_view property) {
  return name == property || name == property.substr(0, property.find('.'));
}

Words unchecked_among(const Words& names, const std::map<std::string, bool>& was_checked) {
  Words unchecked;
  for (const std::string& name : names) {
    std::set<bool> answers;
    for (const auto& [property, checked] : was_checked) {
      if (selects(name, property)) answers.insert(checked);
    }
    if (answers == std::set{false}) unchecked.push_back(name);
  }
  return unchecked;
}

void require_checked(const Words& names, const std::map<std::string, bool>& was_checked) {
  if (const Words unchecked = unchecked_among(names, was_checked); !unchecked.empty()) {
    throw Unavailable(fmt::format("the implementation offers nothing that can be checked of {}",
                                  fmt::join(unchecked, " or ")));
  }
}

}  // namespace qc

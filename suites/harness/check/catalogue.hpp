#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "suites/harness/check/property.hpp"
#include "suites/harness/contract/registered.hpp"

namespace qc {

using RegisteredSuite = Registered<std::vector<Suite> (*)()>;

/// For a suite's list of properties or parameters.
template <class T>
std::vector<T> concatenated(std::initializer_list<std::vector<T>> lists) {
  std::vector<T> all;
  for (const std::vector<T>& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

/// In the order of their ids.
const std::vector<Suite>& all_suites();

/// These take a property's id, and throw InputError for an unknown one.
const Suite& suite_of(std::string_view property);
const Property& property_named(std::string_view property);
/// As property_named(), and it throws too for a parameter that no case of its suite has.
const Property& property_of_case(std::string_view property, const Params& params);

Words all_property_ids();
/// Throws InputError, with the nearest known name, for any other.
void require_suite_or_property(const std::string& name);
/// Whether `name`, which is a suite's or a property's, covers the property.
bool selects(std::string_view name, std::string_view property);
/// Those of the names that cover some of these properties, and none that is true.
Words unchecked_among(const Words& names, const std::map<std::string, bool>& was_checked);
/// Throws Unavailable if there are any such.
void require_checked(const Words& names, const std::map<std::string, bool>& was_checked);

}  // namespace qc

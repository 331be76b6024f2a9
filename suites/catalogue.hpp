#pragma once

#include <string_view>
#include <vector>

#include "suites/harness/property.hpp"
#include "suites/harness/registered.hpp"

namespace qc {

using RegisteredSuite = Registered<Suite (*)()>;

/// In the order of their ids.
const std::vector<Suite>& all_suites();

/// These take a property's id, and throw InputError for an unknown one.
const Suite& suite_of(std::string_view property);
const Property& property_named(std::string_view property);

}  // namespace qc

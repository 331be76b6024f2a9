#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "suites/harness/check/property.hpp"

namespace qc {

/// The values that a property's generated cases have, and that are therefore declared. Cases near
/// one that failed are made of them.
class UsualValues {
 public:
  /// For a case at a real model's sizes, they are those of the suite's most similar property. A
  /// checkpoint's case has none.
  UsualValues(const Property& property, const Params& params, const Declaration& declaration);

  bool empty() const { return drawn_.empty(); }
  /// Each once, in rising order.
  std::vector<Params::Value> of(std::string_view name) const;
  std::vector<Index> integers_of(std::string_view name) const;
  /// Those of an integer parameter from its median on.
  std::vector<Index> upper_half_of(std::string_view name) const;
  /// False if the property walks a list of cases, whose parameters go together, and lacks this one.
  bool allows(const Params& params) const;

 private:
  std::unique_ptr<CaseSpace> space_;
  /// One for each draw, in rising order.
  std::map<std::string, std::vector<Params::Value>, std::less<>> drawn_;
};

/// Whether a nearby case's failure counts as the first one's: it is of that kind, in that
/// operation, and has no further reason to lie outside the declaration.
bool is_alike(const Failure& nearby, const Failure& first);

}  // namespace qc

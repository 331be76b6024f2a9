#pragma once

#include <string>
#include <vector>

#include "generators/space/params.hpp"
#include "references/base/lookup.hpp"

namespace qc {

/// Something that one parameter of a case must meet: part of a trigger, or of an expected failure.
struct Condition {
  enum class Test { kIs, kIsNot, kOver, kUnder, kEquals, kMultipleOf, kNotMultipleOf };

  std::string name;
  Test test = Test::kIs;
  /// For the first two tests, the values, in which text is a glob. For the others, the factors of
  /// one integer, in which text names another parameter.
  std::vector<Params::Value> operands;

  /// False for a case that lacks one of the parameters.
  bool holds(const Params& params) const;
  /// The names of the other parameters that it reads.
  std::vector<std::string> related() const;
};

/// "m is over 16"
std::string to_string(const Condition& condition);
/// What stands under its name in an expected failure's `params`.
Json to_json(const Condition& condition);
/// Throws InputError.
Condition condition_from(const std::string& name, const JsonView& value);

}  // namespace qc

// The mechanical changes that `mutate --source` makes. docs/mutation.md lists them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "suites/tools/mutation/source/tokens.hpp"

namespace qc {

struct Edit {
  /// Such as "bound" or "dropped-barrier".
  std::string_view mutator;
  Span replaced;
  std::string replacement;
};

/// All of them, in the order of the source, but none of inert code (see inert_tokens).
std::vector<Edit> possible_edits(const Tokens& tokens,
                                 const std::vector<std::string>& ignored_calls);

}  // namespace qc

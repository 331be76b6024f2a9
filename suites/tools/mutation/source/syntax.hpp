// As much grammar as the mutators need, guessed from tokens.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "suites/tools/mutation/source/tokens.hpp"

namespace qc {

/// Whether the symbol stands between two operands, and is no part of a type.
bool is_binary_operator(const Tokens& tokens, Index at);

/// The statements that act and declare nothing: calls, assignments and jumps, with their ";".
std::vector<Span> acting_statements(const Tokens& tokens);

/// The arguments between the bracket at `open` and its partner.
std::vector<Span> arguments_of(const Tokens& tokens, Index open);

/// For each token, whether it is outside what the code does for its caller: in an assertion, a
/// message, a call of `ignored_calls`, or a branch that runs only when a known bug is on.
std::vector<bool> inert_tokens(const Tokens& tokens, const std::vector<std::string>& ignored_calls);

}  // namespace qc

#pragma once

#include <stdexcept>

#include <fmt/core.h>

namespace builtin {

/// A case that this implementation does not support. Any other exception is an error.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Arguments>
void refuse_unless(bool supported, fmt::format_string<Arguments...> reason,
                   Arguments&&... arguments) {
  if (!supported) throw Refusal(fmt::format(reason, std::forward<Arguments>(arguments)...));
}

/// An assertion that stays on in every build.
template <class... Arguments>
void ensure(bool holds, fmt::format_string<Arguments...> claim, Arguments&&... arguments) {
  if (holds) return;
  throw std::logic_error("assertion failed: " +
                         fmt::format(claim, std::forward<Arguments>(arguments)...));
}

}  // namespace builtin

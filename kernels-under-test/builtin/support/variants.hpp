#pragma once

#include <stdexcept>
#include <string>

#include <fmt/core.h>

namespace builtin {

/// The entry of a family's table that has this name. Throws, listing the others, if there is none.
template <class Table>
const auto& find_variant(const Table& variants, const std::string& name) {
  std::string known;
  for (const auto& variant : variants) {
    if (variant.name == name) return variant;
    known += fmt::format(" {}", variant.name);
  }
  throw std::invalid_argument(fmt::format("there is no variant '{}'; there are:{}", name, known));
}

}  // namespace builtin

// Names that a user types, and what was meant when one is mistyped.
#pragma once

#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "references/formats/lookup.hpp"

namespace qc {

/// Unless `name` is known, throws an InputError that suggests the nearest names, or lists them.
/// `what` is a noun, such as "layout".
void require_name(std::string_view name, const std::vector<std::string>& known,
                  std::string_view what);

template <std::ranges::range... Tables>
std::vector<std::string> ids_of(const Tables&... tables) {
  std::vector<std::string> ids;
  const auto add = [&](const auto& table) {
    for (const auto& entry : table) ids.emplace_back(entry.id);
  };
  (add(tables), ...);
  return ids;
}

/// As find_by_id, with a suggestion.
template <std::ranges::range Table>
const auto& entry_named(const Table& table, std::string_view name, std::string_view what) {
  require_name(name, ids_of(table), what);
  return find_by_id(table, name, what);
}

}  // namespace qc

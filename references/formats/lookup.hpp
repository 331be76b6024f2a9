// Finding an entry of a table by the name that a user gave.
#pragma once

#include <array>
#include <ranges>
#include <string>
#include <string_view>

#include "references/formats/input_error.hpp"

namespace qc {

/// The entry whose `id` is given. Throws an InputError that lists the others if there is none.
/// `table` must outlive the result.
template <std::ranges::range Table>
const auto& find_by_id(const Table& table, std::string_view id, std::string_view what) {
  std::string known;
  for (const auto& entry : table) {
    if (entry.id == id) return entry;
  }
  for (const auto& entry : table) known.append(known.empty() ? "" : ", ").append(entry.id);
  throw InputError("there is no " + std::string(what) + " '" + std::string(id) +
                   "'; there are: " + known);
}

/// The names of an enumeration's values, in order.
template <class Enum, std::size_t Count>
class EnumNames {
 public:
  template <class... Names>
  constexpr explicit EnumNames(std::string_view what, Names... names)
      : what_(what), entries_{Entry{names}...} {
    static_assert(sizeof...(names) == Count);
  }

  std::string operator()(Enum value) const {
    return std::string(entries_[static_cast<std::size_t>(value)].id);
  }
  Enum parse(std::string_view name) const {
    return static_cast<Enum>(&find_by_id(entries_, name, what_) - entries_.data());
  }

 private:
  struct Entry {
    std::string_view id;
  };
  std::string_view what_;
  std::array<Entry, Count> entries_;
};

}  // namespace qc

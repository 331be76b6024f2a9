// Finding an entry of a table by the name that a user gave, and what was meant by a slip.
#pragma once

#include <array>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "references/base/input_error.hpp"

namespace qc {

/// "did you mean X?" with the known names nearest to `name`, or else "there are: X, Y".
std::string hint_for(std::string_view name, const std::vector<std::string>& known);
/// "there is no WHAT 'NAME'", with the hint. `what` is a noun, such as "layout".
InputError unknown_name(std::string_view name, const std::vector<std::string>& known,
                        std::string_view what);
/// Throws unknown_name() unless `name` is known.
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

/// The entry whose `id` is given, or throws unknown_name(). `table` must outlive the result.
template <std::ranges::range Table>
const auto& find_by_id(const Table& table, std::string_view id, std::string_view what) {
  for (const auto& entry : table) {
    if (entry.id == id) return entry;
  }
  throw unknown_name(id, ids_of(table), what);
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
  std::vector<std::string> all() const { return ids_of(entries_); }

 private:
  struct Entry {
    std::string_view id;
  };
  std::string_view what_;
  std::array<Entry, Count> entries_;
};

}  // namespace qc

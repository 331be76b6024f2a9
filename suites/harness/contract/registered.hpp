#pragma once

#include <vector>

namespace qc {

/// A constant of this type adds its entry to a table, so a new suite or command is one new file.
/// The order of the entries is the linker's: sort them before showing them.
template <class Entry>
class Registered {
 public:
  explicit Registered(Entry entry) { table().push_back(entry); }
  static const std::vector<Entry>& all() { return table(); }

 private:
  static std::vector<Entry>& table() {
    static std::vector<Entry> entries;
    return entries;
  }
};

}  // namespace qc

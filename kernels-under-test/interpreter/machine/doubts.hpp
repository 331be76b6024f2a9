// Bytes of global memory whose values depend on LDS that was never written.
#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <map>
#include <memory>

#include "interpreter/base.hpp"

namespace interpreter {

/// What unwritten LDS holds, in turn: zeros; NaN or -1; and a large positive number in every
/// format, since a maximum drops a NaN.
constexpr std::array<u8, 3> kGarbage = {0, 0xff, 0x7b};
/// The one whose results stay in memory.
constexpr int kKeptGarbage = 1;

class Doubts {
 public:
  /// A byte's value under each kind of garbage.
  using Values = std::array<u8, kGarbage.size()>;
  /// The fault to report, if the byte turns out to matter.
  using Cause = std::shared_ptr<const Stop>;

  bool empty() const { return pages_.empty(); }

  void mark(u64 address, const Values& values, const Cause& cause) {
    Page& page = pages_[address / kPageBytes];
    page.marked.set(address % kPageBytes);
    page.values[address % kPageBytes] = values;
    page.cause = cause;
  }

  /// Calls `visit(address, values, cause)` for the doubtful bytes of a range.
  template <class Visit>
  void for_each(u64 begin, u64 size, Visit visit) const {
    for (auto page = pages_.lower_bound(begin / kPageBytes);
         page != pages_.end() && page->first * kPageBytes < begin + size; ++page) {
      const auto& [marked, values, cause] = page->second;
      const u64 start = page->first * kPageBytes, end = std::min(begin + size, start + kPageBytes);
      for (u64 at = std::max(begin, start); at < end; ++at)
        if (marked[at - start]) visit(at, values[at - start], cause);
    }
  }

  void clear(u64 begin, u64 size) {
    for (auto page = pages_.lower_bound(begin / kPageBytes);
         page != pages_.end() && page->first * kPageBytes < begin + size;) {
      const u64 start = page->first * kPageBytes, end = std::min(begin + size, start + kPageBytes);
      for (u64 at = std::max(begin, start); at < end; ++at) page->second.marked.reset(at - start);
      page = page->second.marked.none() ? pages_.erase(page) : std::next(page);
    }
  }

 private:
  static constexpr u64 kPageBytes = 512;

  struct Page {
    std::bitset<kPageBytes> marked;
    std::array<Values, kPageBytes> values;
    Cause cause;
  };

  std::map<u64, Page> pages_;
};

}  // namespace interpreter

#pragma once

#include <cstddef>
#include <span>

#include "references/base/grid.hpp"

namespace qc {

/// A view of the memory file that the runner and its worker share. Either may make the file larger.
class Arena {
 public:
  /// The descriptor stays the caller's.
  explicit Arena(int descriptor) : descriptor_(descriptor) {}
  ~Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  /// Makes the file at least this large.
  void reserve(Index bytes) const;
  /// All of the file. Earlier results are void if it has grown.
  std::span<std::byte> map();

 private:
  Index file_size() const;

  int descriptor_;
  std::span<std::byte> mapped_;
};

/// Gives the whole pages in a part of an arena back to the system. They then read as zeros.
void discard_pages(std::span<std::byte> memory);

}  // namespace qc

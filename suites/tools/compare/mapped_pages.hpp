#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "suites/tools/compare/matrix.hpp"

namespace qc::compare {

using Bytes = std::span<const std::byte>;

/// The tensors of files that are mapped read-only. A page that was read counts as the process's
/// memory until it is released, and reading it again brings it back.
class MappedPages {
 public:
  explicit MappedPages(std::vector<Bytes> tensors);

  /// `bytes` lie in one of the tensors. Their neighbours go too, which the system maps ahead.
  void release(Bytes bytes) const;

 private:
  /// The start and the end of each run of tensors with no whole page between them.
  std::map<std::uintptr_t, std::uintptr_t> runs_;
};

/// The same matrix, which releases what it is `stored` in as it is read, and afterwards.
Matrix releasing(Matrix matrix, std::shared_ptr<const MappedPages> pages,
                 std::vector<Bytes> stored);

}  // namespace qc::compare

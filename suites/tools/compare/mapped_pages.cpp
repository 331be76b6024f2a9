#include "suites/tools/compare/mapped_pages.hpp"

#include <algorithm>

#include <sys/mman.h>
#include <unistd.h>

namespace qc::compare {
namespace {

/// The most that one fault maps: a huge page.
constexpr std::uintptr_t kMappedAhead = 2 << 20;
/// A layout that is stored by columns touches all its pages again after a release. So a large
/// matrix is released only a few times.
constexpr Index kLeastValuesBetween = Index{1} << 23;
constexpr Index kMostReleases = 32;

std::uintptr_t page_size() {
  return ::sysconf(_SC_PAGESIZE);
}

std::uintptr_t address_of(Bytes bytes) {
  return reinterpret_cast<std::uintptr_t>(bytes.data());
}

class Reading {
 public:
  Reading(std::shared_ptr<const MappedPages> pages, std::vector<Bytes> stored, Index size)
      : pages_(std::move(pages)),
        stored_(std::move(stored)),
        between_(std::max(kLeastValuesBetween, size / kMostReleases)) {}
  ~Reading() { release(); }
  Reading(const Reading&) = delete;
  Reading& operator=(const Reading&) = delete;

  void count(Index values) {
    read_ += values;
    if (read_ >= between_) release();
  }

 private:
  void release() {
    for (const Bytes bytes : stored_) pages_->release(bytes);
    read_ = 0;
  }

  std::shared_ptr<const MappedPages> pages_;
  std::vector<Bytes> stored_;
  Index between_;
  Index read_ = 0;
};

}  // namespace

MappedPages::MappedPages(std::vector<Bytes> tensors) {
  std::erase_if(tensors, [](Bytes bytes) { return bytes.empty(); });
  std::ranges::sort(tensors, {}, address_of);
  for (const Bytes bytes : tensors) {
    const std::uintptr_t start = address_of(bytes);
    const bool joins = !runs_.empty() && start < runs_.rbegin()->second + page_size();
    (joins ? runs_.rbegin()->second : runs_[start]) = start + bytes.size();
  }
}

void MappedPages::release(Bytes bytes) const {
  const std::uintptr_t start = address_of(bytes);
  const auto after = runs_.upper_bound(start);
  if (after == runs_.begin() || start >= std::prev(after)->second) return;
  const auto [run_start, run_end] = *std::prev(after);
  const std::uintptr_t first = std::max(run_start, start - start % kMappedAhead);
  const std::uintptr_t end = std::min(run_end, (start + bytes.size()) | (kMappedAhead - 1));
  const std::byte* page = bytes.data() - (start - first) - first % page_size();
  ::madvise(const_cast<std::byte*>(page), end - first + first % page_size(), MADV_DONTNEED);
}

Matrix releasing(Matrix matrix, std::shared_ptr<const MappedPages> pages,
                 std::vector<Bytes> stored) {
  matrix.open = [open = std::move(matrix.open), pages = std::move(pages),
                 stored = std::move(stored), size = matrix.size()] {
    return [read = open(), reading = std::make_shared<Reading>(pages, stored, size)](
               Index row, Values& values) {
      read(row, values);
      reading->count(values.size());
    };
  };
  return matrix;
}

}  // namespace qc::compare

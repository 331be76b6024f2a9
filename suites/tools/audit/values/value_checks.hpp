// The checks that read tensors, and not only their headers. docs/audit-values.md lists their
// findings. Each reads a piece at a time, on several threads, and throws InputError for a file that
// cannot be read.
#pragma once

#include <functional>
#include <mutex>

#include "references/formats/gguf.hpp"
#include "suites/tools/audit/model.hpp"

namespace qc::audit {

/// How much is read at a time. It stays in a core's cache between the read and the scan.
inline constexpr Index kPieceBytes = Index{1} << 17;

/// Counts the bytes that have been read, for any number of threads.
class ReadProgress {
 public:
  /// `show` is called by one thread at a time.
  explicit ReadProgress(std::function<void(Index done, Index total)> show)
      : show_(std::move(show)) {}

  /// Call it before any reading starts.
  void expect(Index bytes) { total_ += bytes; }
  void advance(Index bytes) {
    const std::scoped_lock lock(mutex_);
    show_(done_ += bytes, total_);
  }
  Index total() const { return total_; }

 private:
  std::function<void(Index, Index)> show_;
  std::mutex mutex_;
  Index done_ = 0;
  Index total_ = 0;
};

/// Reads nothing if there is only a config, an index or headers.
void check_values(const Model& model, const ModelConfig& config, ReadProgress& progress,
                  Findings& findings);

/// If the file is one part of a split model, it also reads the others that are there.
void check_gguf_values(const GgufFile& file, ReadProgress& progress, Findings& findings);

}  // namespace qc::audit

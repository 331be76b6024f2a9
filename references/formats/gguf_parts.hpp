#pragma once

#include <deque>
#include <string>
#include <vector>

#include "references/formats/gguf.hpp"

namespace qc {

/// The files of a GGUF model, which gguf-split may have made several.
class GgufParts {
 public:
  /// `file` is any one of them, and must outlive this. Throws InputError if another is damaged.
  explicit GgufParts(const GgufFile& file);

  /// Those that are there, in order. Only the first of all has the model's metadata.
  const std::vector<const GgufFile*>& files() const { return files_; }
  /// How many there should be.
  Index count() const { return count_; }
  /// The names of those that are not there.
  const std::vector<std::string>& absent() const { return absent_; }
  /// The file's name does not tell which the others are.
  bool is_renamed() const { return std::ssize(files_) + std::ssize(absent_) != count_; }

 private:
  Index count_;
  std::deque<GgufFile> others_;
  std::vector<const GgufFile*> files_;
  std::vector<std::string> absent_;
};

}  // namespace qc

#pragma once

#include <deque>
#include <string>
#include <string_view>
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
  /// Throws InputError if any is absent. A pass must not stand for weights that are not there.
  void require_all() const;
  /// The file's name does not tell which the others are.
  bool is_renamed() const { return std::ssize(files_) + std::ssize(absent_) != count_; }

  /// Of all the parts that are there, in order.
  std::vector<const GgufTensor*> tensors() const;
  /// Null if no part has a tensor of that name.
  const GgufTensor* find(std::string_view name) const { return part_with(name).find(name); }
  /// The part that has a tensor of this name, or else the first that is there.
  const GgufFile& part_with(std::string_view tensor) const;

 private:
  Index count_;
  std::deque<GgufFile> others_;
  std::vector<const GgufFile*> files_;
  std::vector<std::string> absent_;
};

}  // namespace qc

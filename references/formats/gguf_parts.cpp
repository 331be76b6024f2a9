#include "references/formats/gguf_parts.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "references/base/input_error.hpp"
#include "references/base/limits.hpp"

namespace qc {

GgufParts::GgufParts(const GgufFile& file)
    : count_(std::max<Index>(file.integer("split.count").value_or(1), 1)) {
  const Index own = file.integer("split.no").value_or(0);
  const auto ending = [&](Index part) {
    return fmt::format("-{:05}-of-{:05}.gguf", part + 1, count_);
  };
  const std::string path = file.path();
  if (count_ == 1 || count_ > limits::kShards || own < 0 || own >= count_ ||
      !path.ends_with(ending(own))) {
    files_ = {&file};
    return;
  }
  for (Index part = 0; part < count_; ++part) {
    const std::filesystem::path name =
        path.substr(0, path.size() - ending(own).size()) + ending(part);
    if (std::filesystem::exists(name)) {
      files_.push_back(part == own ? &file : &others_.emplace_back(name));
    } else {
      absent_.push_back(name.filename());
    }
  }
}

void GgufParts::require_all() const {
  if (absent_.empty()) return;
  throw InputError(files_.front()->path(),
                   fmt::format("is a part of a split model, and these are not beside it: {}",
                               fmt::join(absent_, ", ")));
}

std::vector<const GgufTensor*> GgufParts::tensors() const {
  std::vector<const GgufTensor*> all;
  for (const GgufFile* file : files_) {
    for (const GgufTensor& tensor : file->tensors()) all.push_back(&tensor);
  }
  return all;
}

const GgufFile& GgufParts::part_with(std::string_view tensor) const {
  const auto found = std::ranges::find_if(
      files_, [&](const GgufFile* file) { return file->find(tensor) != nullptr; });
  return found == files_.end() ? *files_.front() : **found;
}

}  // namespace qc

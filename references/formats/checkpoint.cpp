#include "references/formats/checkpoint.hpp"

#include <fmt/core.h>

#include "references/base/input_error.hpp"

namespace qc {

Checkpoint::Checkpoint(const std::filesystem::path& path)
    : config_(path), weights_(directory(), [this](const auto& file, const auto& header) {
        headers_[file] = header;
      }) {
  if (weights_.files().empty()) {
    throw InputError(directory() / "model.safetensors",
                     "cannot be read: it is not there, and nor is any other safetensors file");
  }
}

std::vector<std::string> Checkpoint::names_starting_with(std::string_view prefix) const {
  std::vector<std::string> names;
  for (auto entry = weights_.lower_bound(prefix);
       entry != weights_.placements().end() && entry->tensor.starts_with(prefix); ++entry) {
    names.push_back(entry->tensor);
  }
  return names;
}

const Tensor& Checkpoint::tensor(std::string_view name) const {
  const std::filesystem::path* file = weights_.file_of(name);
  if (file == nullptr) reject(name, "is missing");
  const TensorMap& shard = tensors_in(*file);
  if (const auto found = shard.find(name); found != shard.end()) return found->second;
  for (const auto& [listed, header] : read_safetensors_header(*file).tensors) {
    if (listed == name) reject(name, "is of a type that is not supported");
  }
  reject(name, "is missing, though the index places it here");
}

const TensorMap& Checkpoint::tensors_in(const std::filesystem::path& file) const {
  if (const auto shard = opened_.find(file); shard != opened_.end()) return shard->second;
  const auto known = headers_.extract(file);
  return opened_[file] =
             known ? read_safetensors(file, std::move(known.mapped())) : read_safetensors(file);
}

void Checkpoint::reject(std::string_view name, const std::string& complaint) const {
  const std::filesystem::path* file = weights_.file_of(name);
  throw InputError(file == nullptr ? directory() : *file,
                   fmt::format("tensor {} {}", name, complaint));
}

}  // namespace qc

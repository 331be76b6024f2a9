#include "references/formats/checkpoint.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "references/formats/input_error.hpp"
#include "references/formats/safetensors.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

fs::path directory_of(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) throw InputError(path, "cannot be read: " + error.message());
  return fs::is_directory(status) ? path : fs::absolute(path).parent_path();
}

}  // namespace

Checkpoint::Checkpoint(const fs::path& path)
    : directory_(directory_of(path)), config_(JsonView::read(directory_ / "config.json")) {
  if (const fs::path index = directory_ / "model.safetensors.index.json"; fs::exists(index)) {
    read_index(index);
  } else {
    read_unindexed_files();
  }
}

JsonView Checkpoint::text_config() const {
  const JsonView nested = config_["text_config"];
  return nested.present() ? nested : config_;
}

JsonView Checkpoint::quantization_config() const {
  const JsonView outer = config_["quantization_config"];
  return outer.present() ? outer : text_config()["quantization_config"];
}

std::vector<std::string> Checkpoint::names_starting_with(std::string_view prefix) const {
  std::vector<std::string> names;
  for (auto entry = file_of_.lower_bound(prefix);
       entry != file_of_.end() && entry->first.starts_with(prefix); ++entry) {
    names.push_back(entry->first);
  }
  return names;
}

const Tensor& Checkpoint::tensor(std::string_view name) const {
  const auto located = file_of_.find(name);
  if (located == file_of_.end()) reject(name, "is missing");
  const std::string& file = located->second;
  if (!opened_.contains(file)) opened_.emplace(file, read_safetensors(directory_ / file));

  const TensorMap& shard = opened_.at(file);
  const auto found = shard.find(name);
  if (found == shard.end()) reject(name, "is missing, though the index places it here");
  return found->second;
}

void Checkpoint::reject(std::string_view name, const std::string& complaint) const {
  const auto located = file_of_.find(name);
  throw InputError(located == file_of_.end() ? directory_ : directory_ / located->second,
                   fmt::format("tensor {} {}", name, complaint));
}

void Checkpoint::read_index(const fs::path& index) {
  const JsonView weight_map = JsonView::read(index)["weight_map"];
  if (!weight_map.present()) weight_map.reject("is missing");
  for (const auto& [name, entry] : weight_map.members()) {
    std::string file = entry.text();
    if (file.starts_with('/') || ("/" + file + "/").find("/../") != std::string::npos) {
      entry.reject("names " + file + ", which is outside the checkpoint's folder");
    }
    file_of_.emplace(name, std::move(file));
  }
}

void Checkpoint::read_unindexed_files() {
  std::vector<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(directory_)) {
    if (file.extension() == ".safetensors") files.push_back(file);
  }
  // Other files beside the standard one, such as adapters or saved inputs, are not the model.
  const fs::path standard = directory_ / "model.safetensors";
  if (files.empty() || std::ranges::count(files, standard) != 0) files = {standard};

  for (const fs::path& file : files) {
    const TensorMap& tensors = opened_[file.filename()] = read_safetensors(file);
    for (const auto& [name, tensor] : tensors) {
      if (!file_of_.emplace(name, file.filename()).second) {
        reject(name, "is also in " + file.filename().string());
      }
    }
  }
}

}  // namespace qc

#include "references/formats/weight_files.hpp"

#include <algorithm>
#include <map>
#include <optional>

#include <fmt/core.h>

#include "references/base/input_error.hpp"
#include "references/base/json.hpp"
#include "references/base/limits.hpp"
#include "references/formats/mistral_params.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

/// The file "model" + `ending` if it is there. Others beside it, such as adapters or saved inputs,
/// are then not the model. Otherwise all with that ending, sorted.
std::vector<fs::path> files_ending_with(const fs::path& directory, const std::string& ending) {
  std::vector<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(directory)) {
    const std::string name = file.filename();
    if (name == "model" + ending) return {file};
    // macOS leaves a "._NAME" beside each file that it copies.
    if (name.ends_with(ending) && !name.starts_with('.')) files.push_back(file);
  }
  std::ranges::sort(files);
  return files;
}

/// By its spelling alone: in a Hugging Face cache, every file is a link to a place outside.
bool leaves_folder(const std::string& file) {
  return file.starts_with('/') || ("/" + file + "/").find("/../") != std::string::npos;
}

}  // namespace

void require_few_enough_tensors(Index count, const fs::path& file) {
  if (count <= limits::kTensors) return;
  throw InputError(file, fmt::format("brings the model to {} tensors, past the limit of {}", count,
                                     limits::kTensors));
}

WeightFiles::WeightFiles(const fs::path& directory, const UseHeader& also) {
  // Mistral publishes both forms in one folder, and either may lack an index.
  const bool prefers_other = form_of_weights(directory) == WeightsForm::kTransformers;
  const auto files_of_model = [&](const std::string& ending) {
    std::vector<fs::path> files = files_ending_with(directory, ending);
    std::erase_if(files, [&](const fs::path& file) {
      return prefers_other && file.filename().string().starts_with("consolidated");
    });
    return files;
  };
  if (const auto indexes = files_of_model(".safetensors.index.json"); !indexes.empty()) {
    index_ = indexes.front();
    read_index();
    // Merging shards into one file often leaves their index behind.
    const auto exists = [](const fs::path& file) {
      std::error_code ignored;
      return fs::exists(file, ignored);
    };
    if (std::ranges::any_of(files_, exists) || !exists(directory / "model.safetensors")) return;
    *this = {};
  }
  files_ = files_of_model(".safetensors");
  read_headers(also);
}

std::vector<WeightFiles::Placement>::const_iterator WeightFiles::lower_bound(
    std::string_view name) const {
  return std::ranges::lower_bound(placements_, name, std::less<>(), &Placement::tensor);
}

const fs::path* WeightFiles::file_of(std::string_view tensor) const {
  const auto found = lower_bound(tensor);
  return found != placements_.end() && found->tensor == tensor ? &files_[found->file] : nullptr;
}

void WeightFiles::read_index() {
  require_plain_utf8(index_);
  const auto reject = [&](const std::string& complaint) {
    throw InputError(index_, "weight_map " + complaint);
  };
  // Each file's place in files_, once it has one.
  using Shards = std::map<std::string, std::optional<Index>>;
  Shards shards;
  const auto convert = [&](std::string_view tensor, const JsonView& entry) {
    const auto [shard, is_new] = shards.try_emplace(entry.text());
    const std::string& file = shard->first;
    if (std::max(std::ssize(tensor), std::ssize(file)) > limits::kTensorNameBytes)
      reject(fmt::format("has a name past the limit of {} bytes", limits::kTensorNameBytes));
    if (!is_new) return shard;
    if (file.empty() || file.find('\0') != std::string::npos) entry.reject("is not a file name");
    if (leaves_folder(file))
      entry.reject("names " + file + ", which is outside the checkpoint's folder");
    if (std::ssize(shards) > limits::kShards)
      reject(fmt::format("names files past the limit of {}", limits::kShards));
    return shard;
  };
  auto table =
      JsonView::table<Shards::iterator>(json_text_of(index_), index_, "weight_map", convert);
  if (table.empty()) reject("is empty");

  placements_.reserve(table.size());
  for (auto& [tensor, shard] : table) {
    auto& [file, place] = *shard;
    if (!place) {
      place = std::ssize(files_);
      files_.push_back(index_.parent_path() / file);
    }
    placements_.push_back({std::move(tensor), *place});
  }
}

void WeightFiles::read_headers(const UseHeader& also) {
  for (Index file = 0; file < std::ssize(files_); ++file) {
    SafetensorsHeader header = read_safetensors_header(files_[file]);
    require_few_enough_tensors(std::ssize(placements_) + std::ssize(header.tensors), files_[file]);
    if (also) also(files_[file], header);
    for (auto& [name, tensor] : header.tensors) placements_.push_back({std::move(name), file});
  }
  std::ranges::sort(placements_, {}, [](const Placement& placed) {
    return std::pair(std::string_view(placed.tensor), placed.file);
  });
  const auto twice = std::ranges::adjacent_find(placements_, {}, &Placement::tensor);
  if (twice != placements_.end()) {
    throw InputError(files_[twice[0].file], fmt::format("tensor {} is also in {}", twice->tensor,
                                                        files_[twice[1].file].filename().string()));
  }
}

}  // namespace qc

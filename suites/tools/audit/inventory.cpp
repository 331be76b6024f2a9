#include "suites/tools/audit/inventory.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "references/base/input_error.hpp"
#include "references/formats/layouts/stored_module.hpp"
#include "references/formats/weight_files.hpp"

namespace qc::audit {
namespace {

namespace fs = std::filesystem;

/// Stacked experts are parameters of "experts", and each of them is taken for a module. What
/// lies below a weight, such as "weight.absmax", belongs to the weight's module.
std::string_view module_of(std::string_view tensor) {
  const std::size_t dot = std::min(tensor.find(".weight."), tensor.rfind('.'));
  if (dot == std::string_view::npos) return tensor;
  if (tensor.substr(0, dot).ends_with("experts")) {
    for (const std::string_view projection :
         {"gate_up_proj", "gate_proj", "up_proj", "down_proj"}) {
      if (tensor.substr(dot + 1).starts_with(projection)) {
        return tensor.substr(0, dot + 1 + projection.size());
      }
    }
  }
  return tensor.substr(0, dot);
}

class Collector {
 public:
  void add(std::string_view tensor, std::optional<TensorHeader> header) {
    const std::string_view module = module_of(tensor);
    if (modules_.empty() || modules_.back().module != module)
      modules_.push_back({std::string(module)});
    modules_.back().tensors.push_back(
        {std::string(tensor.substr(module.size())), std::move(header)});
  }

  /// Joins the pieces of a module that lay apart, as when a shard ends between them.
  std::vector<StoredTensors> finish() && {
    std::ranges::sort(modules_, {}, &StoredTensors::module);
    std::vector<StoredTensors> joined;
    joined.reserve(modules_.size());
    for (StoredTensors& piece : modules_) {
      if (joined.empty() || joined.back().module != piece.module) {
        joined.push_back(std::move(piece));
      } else {
        std::ranges::move(piece.tensors, std::back_inserter(joined.back().tensors));
      }
    }
    return joined;
  }

 private:
  std::vector<StoredTensors> modules_;
};

void read_headers(const WeightFiles& weights, Collector& collector, Findings& findings) {
  const std::vector<WeightFiles::Placement>& placements = weights.placements();
  std::vector<bool> found(placements.size());
  std::vector<fs::path> without_data;
  Index count = 0;
  for (Index file = 0; file < std::ssize(weights.files()); ++file) {
    const fs::path& path = weights.files()[file];
    SafetensorsHeader header = read_safetensors_header(path);
    require_few_enough_tensors(count += std::ssize(header.tensors), path);
    if (header.data_absent) without_data.push_back(path);
    for (auto& [name, tensor] : header.tensors) {
      const auto placed = weights.lower_bound(name);
      const bool indexed = placed != placements.end() && placed->tensor == name;
      if (indexed && placed->file == file) {
        found[placed - placements.begin()] = true;
      } else {
        findings.add({.severity = Severity::kWarning,
                      .check = "index",
                      .module = std::string(module_of(name)),
                      .message = fmt::format("{} holds {}, but the index does not place it there.",
                                             path.filename().string(), name),
                      .cause = path.filename()});
        if (indexed) continue;
      }
      collector.add(name, std::move(tensor));
    }
  }
  if (without_data.size() == weights.files().size()) {
    findings.note_limit(
        "The safetensors files are truncated after their headers. That is enough "
        "for an audit, but they cannot be loaded.");
  } else if (!without_data.empty()) {
    throw InputError(without_data.front(), "is truncated: it has a header, and no data");
  }
  for (std::size_t i = 0; i < placements.size(); ++i) {
    if (found[i]) continue;
    const std::string file = weights.files()[placements[i].file].filename();
    findings.error("index", std::string(module_of(placements[i].tensor)),
                   fmt::format("The index places {} in {}, which does not hold it.",
                               placements[i].tensor, file),
                   file);
  }
}

}  // namespace

const StoredTensor* StoredTensors::find(std::string_view suffix) const {
  for (const StoredTensor& tensor : tensors) {
    const std::string_view ending = tensor.ending;
    if (tensor.stands_for == suffix) return &tensor;
    if (!ending.empty() && ending.substr(1) == suffix) return &tensor;
    if (!ending.starts_with('.') && ending == stacked_name("", suffix)) return &tensor;
  }
  return nullptr;
}

void report_encoding(const EncodingError& error, Findings& findings) {
  findings.error("encoding", "",
                 fmt::format("{} {}.", error.file.filename().string(), error.cause));
}

void check_encodings(const fs::path& directory, Findings& findings) {
  for (const char* name :
       {"generation_config.json", "tokenizer.json", "tokenizer_config.json", "vocab.json",
        "special_tokens_map.json", "added_tokens.json", "chat_template.json", "params.json",
        "preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json"}) {
    try {
      require_plain_utf8(directory / name);
    } catch (const EncodingError& error) {
      report_encoding(error, findings);
    } catch (const InputError&) {
      // An audit does not need these files, so they may be absent or not downloaded.
      continue;
    }
  }
}

Inventory take_inventory(const ModelConfig& config, Findings& findings) {
  // A folder of nothing but JSON is a config given alone. Any other should have held weights.
  const auto is_json = [](const fs::path& file) { return file.extension() == ".json"; };
  const bool given_alone = config.named_as_json() ||
                           std::ranges::all_of(fs::directory_iterator(config.directory()), is_json);
  const auto lacks_weights = given_alone ? &Findings::note_limit : &Findings::not_checked;
  const WeightFiles weights =
      config.stands_alone() ? WeightFiles() : WeightFiles(config.directory());
  if (weights.files().empty()) {
    (findings.*lacks_weights)(
        "There are no safetensors files, so the config is not compared with any "
        "tensor: types, scales, zero points and most entries are not checked.");
    return {};
  }
  const auto is_listed = [](const fs::path& file) {
    std::error_code ignored;
    return fs::exists(fs::symlink_status(file, ignored));
  };
  Collector collector;
  if (std::ranges::any_of(weights.files(), is_listed)) {
    read_headers(weights, collector, findings);
    return {Evidence::kHeaders, std::move(collector).finish()};
  }
  (findings.*lacks_weights)(
      "None of the files in the index is here, so the names of tensors are "
      "checked, but not their types and shapes.");
  for (const WeightFiles::Placement& placed : weights.placements()) {
    collector.add(placed.tensor, std::nullopt);
  }
  return {Evidence::kIndex, std::move(collector).finish()};
}

}  // namespace qc::audit

#include "references/formats/model_config.hpp"

#include <algorithm>
#include <string>
#include <vector>

#include <fmt/core.h>

#include "references/base/files.hpp"
#include "references/base/input_error.hpp"
#include "references/base/json.hpp"
#include "references/base/limits.hpp"
#include "references/base/text.hpp"
#include "references/formats/methods/method.hpp"
#include "references/formats/mistral_params.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

/// A link to nothing counts, so that reading it says what is wrong.
bool is_listed(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

/// In a Hugging Face cache, the snapshot that refs/main names, or the only one. Otherwise `folder`.
fs::path snapshot_in(const fs::path& folder) {
  const fs::path snapshots = folder / "snapshots";
  if (is_listed(folder / "config.json") || !fs::is_directory(snapshots)) return folder;
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(snapshots)) {
    if (entry.is_directory()) found.push_back(entry);
  }
  if (found.size() == 1) return found.front();
  if (const fs::path main = folder / "refs" / "main"; is_listed(main)) {
    const MappedFile file = map_file(main);
    const std::string_view revision = file.text().substr(0, file.text().find_first_of("\r\n"));
    for (const fs::path& snapshot : found) {
      if (snapshot.filename() == revision) return snapshot;
    }
  }
  throw InputError(snapshots, fmt::format("holds {} revisions, and refs/main names none of them; "
                                          "give the folder of one",
                                          found.size()));
}

bool is_part_of_a_checkpoint(const fs::path& file) {
  const std::string name = file.filename();
  if (name == "config.json" || std::ranges::count(sidecar_names(), name) != 0) return true;
  if (name == kMistralParams || name.ends_with(".index.json") || file.extension() == ".safetensors")
    return true;
  const fs::path folder = fs::absolute(file).parent_path();
  return file.extension() != ".json" &&
         (is_listed(folder / "config.json") || is_listed(folder / kMistralParams));
}

JsonView read_config(const fs::path& file, Index configs) {
  if (const Index size = InputFile(file).size(); size > limits::kConfigBytes) {
    throw InputError(file, fmt::format("has {} bytes, past the limit of {} for a config", size,
                                       limits::kConfigBytes));
  }
  require_plain_utf8(file);
  // All of a model's configs are held at once, so together they get no more than one other file.
  return JsonView::read(file, std::min(limits::kConfigValues, limits::kJsons / configs));
}

std::string spelled(const JsonView& value) {
  if (value.is_boolean()) return value.boolean() ? "true" : "false";
  return value.is_number() ? fmt::format("{}", value.real()) : lower_case(value.text());
}

/// Engines differ in which copy they read, so copies that differ load differently.
void require_agreement(const JsonView& first, const JsonView& second) {
  for (const char* key :
       {"bits", "group_size", "sym", "desc_act", "zero_point", "checkpoint_format", "quant_algo"}) {
    const JsonView ours = first[key];
    const JsonView theirs = second[key];
    if (!ours.present() || !theirs.present() || spelled(ours) == spelled(theirs)) continue;
    ours.reject(fmt::format("is {}, but {} in {} is {}", spelled(ours), theirs.key(),
                            theirs.file().filename().string(), spelled(theirs)));
  }
}

/// The first copy, completed by the later ones of the same method. One of another method is left
/// over from the model that this one was made from.
JsonView merged(const std::vector<JsonView>& copies) {
  JsonView result;
  for (const JsonView& saved : copies) {
    if (!saved.present() || (saved.is_object() && saved.size() == 0)) continue;
    const JsonView copy = flattened(saved);
    if (result.present()) {
      if (!implied_method(result).empty() && implied_method(copy) != implied_method(result))
        continue;
      require_agreement(result, copy);
    }
    result = result.or_else(copy);
  }
  if (!result.present() || implied_method(result).empty()) return result;
  const Json method{{"quant_method", implied_method(result)}};
  return result.or_else(JsonView::parse(compact(method), result.file()));
}

/// MLX and Mistral keep their settings under this key, and other tools a word or nothing.
JsonView settings_in(const JsonView& root) {
  const JsonView settings = root["quantization"];
  const bool is_known = settings.is_object() && !implied_method(flattened(settings)).empty();
  return is_known ? settings : JsonView();
}

}  // namespace

ModelConfig::ModelConfig(const fs::path& path) {
  std::error_code error;
  const bool is_folder = fs::is_directory(path, error);
  if (error && !is_listed(path)) throw InputError(path, "cannot be read: " + error.message());
  directory_ = is_folder ? snapshot_in(path) : fs::absolute(path).parent_path();
  stands_alone_ = !is_folder && !is_part_of_a_checkpoint(path);
  named_as_json_ = stands_alone_ || (!is_folder && path.extension() == ".json");

  const auto is_there = [&](std::string_view name) {
    return !stands_alone_ && is_listed(directory_ / name);
  };
  const Index configs =
      1 + std::ranges::count_if(sidecar_names(), is_there) + Index{is_there(kMistralParams)};
  std::vector<JsonView> sidecars;
  for (const std::string_view name : sidecar_names()) {
    if (is_there(name)) sidecars.push_back(read_config(directory_ / name, configs));
  }
  const bool only_params = is_there(kMistralParams) && !is_there("config.json");
  const fs::path file =
      stands_alone_ ? path : directory_ / (only_params ? kMistralParams : "config.json");
  root_ = sidecars.empty() || is_listed(file) ? read_config(file, configs)
                                              : JsonView::parse("{}", file);
  if (only_params || (stands_alone_ && root_.is_object() && !root_["model_type"].present()))
    root_ = config_of_params(root_);
  // A list under a name of its own is no damaged config: it states nothing of a model.
  if (stands_alone_ && !root_.is_object()) root_ = JsonView::parse("{}", file);
  // A sidecar under another name.
  if (stands_alone_ && !implied_method(flattened(root_)).empty()) sidecars.push_back(root_);

  std::vector<JsonView> copies{settings_in(root_), root_["quantization_config"],
                               text()["quantization_config"], root_["compression_config"]};
  copies.insert(copies.end(), sidecars.begin(), sidecars.end());
  quantization_ = merged(copies);

  // Of a model in both forms, params.json describes the consolidated weights.
  if (only_params || !is_there(kMistralParams)) return;
  const WeightsForm form = form_of_weights(directory_);
  if (form == WeightsForm::kMistral || (form == WeightsForm::kNone && !quantization_.present())) {
    const JsonView params = read_config(directory_ / kMistralParams, configs);
    const JsonView own = merged({settings_in(params), params["quantization_config"]});
    if (own.present()) quantization_ = own;
  }
}

JsonView ModelConfig::text() const {
  const JsonView outer = root_["thinker_config"].is_object() ? root_["thinker_config"] : root_;
  const JsonView nested = outer.first_of({"text_config", "llm_config", "language_config"});
  return nested.present() ? nested : outer;
}

JsonView ModelConfig::dtype_name() const {
  const JsonView inner = text().first_of({"dtype", "torch_dtype"});
  return inner.present() ? inner : root_.first_of({"dtype", "torch_dtype"});
}

}  // namespace qc

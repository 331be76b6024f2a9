#pragma once

#include <filesystem>

#include "references/base/json.hpp"

namespace qc {

/// A model's config.json, and the quantization settings that tools save beside it. Either may be
/// there without the other. All failures are InputErrors.
class ModelConfig {
 public:
  /// `path` is the model's folder, any file in it, its folder in a Hugging Face cache, or a config
  /// under a name of its own.
  explicit ModelConfig(const std::filesystem::path& path);

  const std::filesystem::path& directory() const { return directory_; }
  /// The config has a name of its own, so the files beside it may be another model's.
  bool stands_alone() const { return stands_alone_; }
  /// The path was that of a config or an index, not of a folder or of weights.
  bool named_as_json() const { return named_as_json_; }

  /// An empty object if there are only quantization settings.
  const JsonView& root() const { return root_; }
  /// The language model's part: `text_config` or its like, if there is one.
  JsonView text() const;
  /// The name of the model's float type. Absent if the config has none.
  JsonView dtype_name() const;
  /// Absent for a float model. It always has a `quant_method` if that can be told. A key that
  /// config.json lacks is looked up in the file beside it, and one that differs there is refused.
  const JsonView& quantization() const { return quantization_; }

 private:
  std::filesystem::path directory_;
  bool stands_alone_ = false;
  bool named_as_json_ = false;
  JsonView root_;
  JsonView quantization_;
};

}  // namespace qc

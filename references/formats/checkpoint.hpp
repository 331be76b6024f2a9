#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "references/base/json.hpp"
#include "references/base/tensor.hpp"
#include "references/formats/model_config.hpp"
#include "references/formats/weight_files.hpp"

namespace qc {

/// A model on disk: its config beside one safetensors file, or several and their index.
/// A shard is opened when a tensor in it is first asked for. All failures are InputErrors.
class Checkpoint {
 public:
  /// `path` is whatever ModelConfig takes. For a config without weights, use ModelConfig itself.
  explicit Checkpoint(const std::filesystem::path& path);

  const std::filesystem::path& directory() const { return config_.directory(); }
  const ModelConfig& config() const { return config_; }
  JsonView dtype_name() const { return config_.dtype_name(); }
  /// From config.json or a file beside it. Absent for a float model.
  JsonView quantization_config() const { return config_.quantization(); }

  bool contains(std::string_view name) const { return weights_.file_of(name) != nullptr; }
  /// Sorted.
  std::vector<std::string> names_starting_with(std::string_view prefix) const;
  const Tensor& tensor(std::string_view name) const;

  /// Throws InputError: "FILE: tensor NAME COMPLAINT".
  [[noreturn]] void reject(std::string_view name, const std::string& complaint) const;

 private:
  const TensorMap& tensors_in(const std::filesystem::path& file) const;

  ModelConfig config_;
  /// Those that were read to find the tensors, until their files are opened. Making weights_ fills
  /// it, so it must come first.
  mutable std::map<std::filesystem::path, SafetensorsHeader> headers_;
  WeightFiles weights_;
  mutable std::map<std::filesystem::path, TensorMap> opened_;
};

}  // namespace qc

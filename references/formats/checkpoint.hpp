#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "references/formats/json.hpp"
#include "references/formats/tensor.hpp"

namespace qc {

/// A model on disk: config.json beside one safetensors file, or several and their index.
/// A shard is opened when a tensor in it is first asked for. All failures are InputErrors.
class Checkpoint {
 public:
  /// `path` is the folder, or any file in it.
  explicit Checkpoint(const std::filesystem::path& path);

  const std::filesystem::path& directory() const { return directory_; }
  const JsonView& config() const { return config_; }
  /// The language model's part of the config: `text_config` if there is one.
  JsonView text_config() const;
  /// Absent for a float model.
  JsonView quantization_config() const;

  bool contains(std::string_view name) const { return file_of_.contains(name); }
  /// Sorted.
  std::vector<std::string> names_starting_with(std::string_view prefix) const;
  const Tensor& tensor(std::string_view name) const;

  /// Throws InputError: "FILE: tensor NAME COMPLAINT".
  [[noreturn]] void reject(std::string_view name, const std::string& complaint) const;

 private:
  void read_index(const std::filesystem::path& index);
  void read_unindexed_files();

  std::filesystem::path directory_;
  JsonView config_;
  std::map<std::string, std::string, std::less<>> file_of_;
  mutable std::map<std::string, TensorMap> opened_;
};

}  // namespace qc

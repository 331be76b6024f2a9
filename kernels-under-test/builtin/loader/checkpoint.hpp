#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "builtin/support/tensor.hpp"

namespace builtin {

/// The tensors of a safetensors checkpoint. Only the headers of the shards in use are read.
class Checkpoint {
 public:
  explicit Checkpoint(std::filesystem::path directory);

  bool has(const std::string& name) const { return shard_of_.contains(name); }
  bool has_name_starting_with(const std::string& prefix) const;
  /// The tensor, or one slice along its first dimension. Throws if it is missing.
  HostTensor read(const std::string& name, std::optional<int> slice = std::nullopt);

 private:
  struct Entry {
    std::string dtype;
    Shape shape;
    std::int64_t position;
  };

  void read_header(const std::string& shard);

  std::filesystem::path directory_;
  std::map<std::string, std::string> shard_of_;
  std::map<std::string, Entry> entries_;
};

}  // namespace builtin

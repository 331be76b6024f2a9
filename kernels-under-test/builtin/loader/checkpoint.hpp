#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "builtin/support/tensor.hpp"

namespace builtin {

/// Tensors by name.
class TensorStore {
 public:
  virtual ~TensorStore() = default;

  virtual bool has(const std::string& name) const = 0;
  /// The tensor, or one slice along its first dimension. Throws if it is missing.
  virtual HostTensor read(const std::string& name, std::optional<int> slice) = 0;
  HostTensor read(const std::string& name) { return read(name, std::nullopt); }
};

/// The tensors of a safetensors checkpoint. Only the headers of the shards in use are read.
class Checkpoint final : public TensorStore {
 public:
  explicit Checkpoint(std::filesystem::path directory);

  bool has(const std::string& name) const override { return shard_of_.contains(name); }
  bool has_name_starting_with(const std::string& prefix) const;
  using TensorStore::read;
  HostTensor read(const std::string& name, std::optional<int> slice) override;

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

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "builtin/loader/config.hpp"
#include "builtin/loader/module.hpp"

namespace builtin::loading {

/// From the last segment of a fused module's name to those of its shards.
using FusedMapping = std::map<std::string, std::vector<std::string>>;

const FusedMapping& model_fused_mapping();

/// Finds the scheme of a fused module in a config that mostly names its shards.
class SchemeFinder {
 public:
  /// `config` must outlive this.
  explicit SchemeFinder(const ModelConfig& config, FusedMapping mapping = {})
      : config_(config), mapping_(std::move(mapping)) {}

  /// Nothing if it stays float. These refuse a module whose shards differ.
  std::optional<Scheme> of_linear(const std::string& name, Kind kind) const;
  std::optional<Scheme> of_experts(const Module& module) const;

 private:
  std::vector<std::string> expanded(const std::string& name) const;
  std::optional<Scheme> common_to(const std::vector<std::string>& shards,
                                  const std::string& module) const;

  const ModelConfig& config_;
  FusedMapping mapping_;
};

}  // namespace builtin::loading

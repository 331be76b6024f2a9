#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "suites/common/block_products.hpp"

namespace qc {

/// When an implementation is meant to use WMMA, by its declaration alone.
class WmmaPolicy {
 public:
  /// Throws Skip unless launches are counted and the policy is declared.
  explicit WmmaPolicy(const Declaration& declaration);
  static bool is_declared(const Declaration& declaration);

  /// The types of weights that have a WMMA kernel.
  const std::vector<std::string>& types() const { return types_; }
  bool admits_device() const { return admits_device_; }
  /// `spec` with the switch that forces the scalar path, if one is declared.
  std::optional<ImplementationSpec> forced_scalar(ImplementationSpec spec) const;

  /// Runs `multiply`, which makes one product of this type and shape. That type's counter must rise
  /// if the product should take WMMA, and all others must stay as they are.
  void expect_launches(Trial& trial, const BlockType& type, Index tokens, Index outputs,
                       const std::function<void()>& multiply) const;

 private:
  /// Why a product must not take WMMA, if it must not.
  std::optional<std::string> obstacle(const ImplementationSpec& spec, const BlockType& type,
                                      Index tokens, Index outputs) const;
  bool is_forced_scalar(const ImplementationSpec& spec) const;
  std::map<std::string, Index> read_counters(Trial& trial) const;

  KquantSupport support_;
  std::vector<std::string> types_;
  std::string architecture_;
  bool admits_device_;
  std::string switch_name_;
  std::string switch_value_;
};

}  // namespace qc

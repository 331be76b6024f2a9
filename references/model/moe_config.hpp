#pragma once

#include <string_view>
#include <vector>

#include "references/model/moe_architectures.hpp"
#include "references/model/moe_layer.hpp"

namespace qc {

/// What a model's config says of its MoE blocks, read as its architecture reads it.
///
/// Most keys of a config are about something else, so a key is taken to bear on a part of the block
/// if its name has one of that part's words, such as "swiglu" or "router". Such a key must be one
/// that the architecture reads, or be off, or agree with what is computed. Otherwise engines may
/// differ on what it means, and it is refused. All failures are InputErrors.
class MoeConfig {
 public:
  /// Refuses an architecture that is not in moe_architectures().
  explicit MoeConfig(const Checkpoint& checkpoint);

  const MoeArchitecture& architecture() const { return architecture_; }
  Index experts() const;
  Index top_k() const;
  /// In gpt-oss, only the limit applies.
  Activation activation() const;
  /// Throws if the block is more than a router and its routed experts.
  void require_only_routed_experts() const;

  /// Throws if the architecture has none.
  const RouterRule& router_rule() const;
  /// All but the tensors.
  Router router() const;
  /// The name in the block of the tensor for Router::choice_bias. Empty if there is none.
  std::string_view choice_bias() const;

 private:
  enum class Part { kNone, kActivation, kBlock, kRouter };

  Part part_of(std::string_view key) const;
  void require_no_other_keys(Part part, std::vector<std::string_view> read) const;
  void require(bool understood, const JsonView& setting) const;
  void require_text(std::string_view key, std::string_view computed) const;
  void require_number(std::string_view key, double computed) const;
  Index agreed_count(std::span<const std::string_view> keys, Index most) const;
  bool renormalizes(const RouterRule& rule) const;
  void read_groups(const RouterRule& rule, Router& router) const;

  JsonView text_;
  const MoeArchitecture& architecture_;
};

}  // namespace qc

#pragma once

#include "references/model/model_spec.hpp"

namespace qc {

class BlockSpec {
 public:
  explicit BlockSpec(const ModelSpec& model)
      : model_(model), text_(model.settings()), id_(model.id()), family_(model.family()) {}

  // The rest is for computing the MoE block, and refuses what it does not understand. A key is
  // taken to bear on a part of the block if its name has one of that part's words, such as "swiglu"
  // or "router". Such a key must be one that the family reads, or be off, or agree with what is
  // computed. Otherwise engines may differ on what it means.

  /// Throws unless the family's MoE block is known.
  const ModelFamily& moe_family() const;
  Activation activation() const;
  /// Throws if the block is more than a router and its routed experts.
  void require_only_routed_experts() const;
  /// All but the tensors.
  Router router() const;
  /// The name in the block of the tensor for Router::choice_bias. Empty if there is none.
  std::string_view choice_bias() const;

 private:
  enum class Part { kNone, kActivation, kBlock, kRouter };
  Part part_of(std::string_view key) const;
  void require_no_other_keys(Part part, const std::vector<std::string_view>& read) const;
  void require(bool understood, const JsonView& setting) const;
  void require_text(std::string_view key, std::string_view computed) const;
  void require_number(std::string_view key, double computed) const;
  const RouterRule& router_rule() const;
  bool renormalizes(const RouterRule& rule) const;
  void read_groups(const RouterRule& rule, Router& router) const;

  const ModelSpec& model_;
  JsonView text_;
  std::string id_;
  const ModelFamily* family_;
};

}  // namespace qc

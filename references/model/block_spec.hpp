#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "references/model/model_spec.hpp"

namespace qc {

/// One layer's MoE block, as far as the model's config and its row of the table of families settle
/// it. All failures are InputErrors.
///
/// It refuses what it does not understand. A key is taken to bear on a part of the block if its
/// name has one of that part's words, such as "swiglu" or "router". Such a key must be one that the
/// family reads, or be off, or agree with what is computed. Otherwise engines may differ on what it
/// means.
class BlockSpec {
 public:
  /// Throws unless the family's MoE block is known.
  BlockSpec(const ModelSpec& model, Index layer);

  const ModelFamily& family() const { return family_; }
  bool has(BlockFeature feature) const { return family_.feature == feature; }
  Index experts() const;
  Index top_k() const;
  /// Absent if the config does not say.
  std::optional<Index> hidden() const;

  Activation activation() const;
  Activation shared_activation() const;
  /// Those of the block itself.
  bool has_shared_experts() const;
  /// All but the tensors.
  Router router() const;
  bool has_choice_bias() const;

  // What only some families have. Each is 0 or 1 in the others.

  Index identity_experts() const;
  Index routed_shared_experts() const;
  /// The width of the routed experts' input, where it is not the hidden size.
  Index latent_size() const;
  double output_scale() const;
  /// Of a norm, by its key.
  double epsilon(std::string_view key = "rms_norm_eps") const;

  /// Throws for a key of the block that is neither the router's nor the activation's.
  void require_no_other_parts() const;
  /// Throws: "FILE: KEY is VALUE, which is supported only in experts without a gate".
  [[noreturn]] void reject_gate() const;

 private:
  enum class Part { kNone, kActivation, kBlock, kRouter };

  Index count(ModelSpec::Size which, Index most) const;
  JsonView of_this_layer(const JsonView& setting) const;
  JsonView first_of(std::string_view keys) const;
  JsonView activation_name() const;
  double limit_in(std::string_view keys) const;
  const RouterRule& router_rule() const;
  bool renormalizes(const RouterRule& rule) const;
  void read_groups(const RouterRule& rule, Router& router) const;

  Part part_of(std::string_view key) const;
  void require_no_other_keys(Part part, const std::vector<std::string_view>& read) const;
  void require(bool understood, const JsonView& setting) const;
  void require_text(std::string_view keys, std::string_view computed) const;
  void require_number(std::string_view keys, double computed) const;

  const ModelSpec& model_;
  const ModelFamily& family_;
  Index layer_;
  JsonView settings_;
};

}  // namespace qc

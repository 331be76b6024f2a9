// What the properties share that run on a real model: under --shapes-from, or --checkpoint.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "generators/space/resized_space.hpp"
#include "suites/common/real_sizes.hpp"
#include "suites/harness/check/property.hpp"

namespace qc {

struct RealSizeRecipe {
  std::string id;
  /// The property whose cases are resized.
  Property base;
  std::string summary;
  /// May throw Skip.
  std::function<Resizing(const RealSizes&, const Scope&)> resizing;
  /// Why a resized case cannot exist or lies outside the declaration, if so. It is then skipped.
  std::function<std::optional<std::string>(const Params&, const Declaration&)> unsupported_reason;
  /// In place of the base's.
  std::function<void(const Params&, Trial&)> check;
};

Property real_size_property(const RealSizeRecipe& recipe);

/// The numbers of tokens in a tier's cases. Each is past a power of two, so that tiles have a tail.
std::vector<Index> real_token_counts(Tier tier);

/// A target for each linear module, with each of these numbers of tokens.
std::vector<Resizing::Target> linear_targets(
    const RealSizes& model, const std::vector<Index>& token_counts,
    const std::function<Params(const LinearSize&, Index tokens)>& changes);

/// Evenly spread from the first to the last, where exclusions usually are. Higher tiers take more.
std::vector<Index> layers_to_check(std::vector<Index> layers, Tier tier);
/// The parameter "checkpoint", as a path that a saved case can use from any folder.
std::string checkpoint_parameter(const Scope& scope);

/// Greater for a scheme that is a better stand-in for the model's own.
int likeness(const Scheme& scheme, const Scheme& own);

/// Adds a sentence to `substitutions` if the scheme that is used is not the model's own.
void note_scheme(const Scheme& used, const std::optional<Scheme>& own, Words& substitutions);
/// The same for the experts' activation.
void note_activation(const Activation& used, const RealBlock& own, Words& substitutions);

/// Throws Skip for a dense model.
void require_experts(const RealSizes& model);

}  // namespace qc

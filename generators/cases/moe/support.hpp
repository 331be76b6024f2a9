#pragma once

#include <optional>
#include <string>
#include <vector>

#include "generators/cases/moe/case.hpp"

namespace qc {

// The features that belong to no scheme and no MoeExtra, and that the suite asks about.
inline constexpr std::string_view kRoutedScaling = "routed-scaling";
inline constexpr std::string_view kNanLogits = "nan-logits";
inline constexpr std::string_view kGroupedRouting = "grouped-routing";
inline constexpr std::string_view kStrictLoading = "strict-loading";
inline constexpr std::string_view kStaticScales = "static-scales";

/// The MoE layers that an implementation declares it can run.
struct MoeSupport {
  /// Whose keys declare it, and give its numerics.
  std::string family = "moe";
  std::vector<DType> dtypes;
  std::vector<std::string> layouts;
  /// docs/operations/moe.md lists them.
  std::vector<std::string> features;
  std::vector<Index> group_sizes;
  std::vector<Index> tp;
  std::vector<Index> ep;
  /// Of the hidden size, and of each rank's intermediate size.
  Index size_multiple = 1;
  /// The kernel's tile, on and beside which cases are placed. 0: not declared.
  Index tile_m = 0;
  Index tile_n = 0;
  Index tile_k = 0;
  /// Of the codes, in a layout that has a choice.
  std::vector<Index> bits{4, 8};
  /// One layer may be split in both ways at once.
  bool tp_with_ep = true;
  /// Experts need not divide evenly over expert-parallel ranks.
  bool uneven_ep = true;
  /// The types to which it quantizes activations, where a layout can ask for that.
  std::vector<Element> activations{Element::kInteger};
  /// It also runs layers whose activations stay float.
  bool float_activations = true;

  /// Throws InputError if the numbers of ranks contradict `tp_with_ep`.
  void validate() const;
  /// Adds every scheme that a kernel's gate should turn away if it cannot run it. Stacked experts
  /// are left as they are: they are a matter for a model's code, and reach no such gate.
  MoeSupport with_every_scheme() const;

  /// The schemes that can be generated and are declared, the plainest first.
  std::vector<Scheme> schemes() const;
  /// What the sizes of a declared case in this scheme are multiples of.
  Index size_unit(const Scheme& scheme) const;
  /// The same for a rank's intermediate size.
  Index intermediate_unit(const Scheme& scheme, MoeExtra extra) const;
  /// Those of schemes() in which a declared case can have this extra.
  std::vector<Scheme> schemes_with(MoeExtra extra) const;

  bool has(std::string_view feature) const;
  bool takes(MoeExtra extra) const;
  bool takes_stacked() const;
  bool takes_weight_only() const;
  /// Whether it is known to treat the activations as the scheme has them. An engine may quantize
  /// them where a config asks for it, or leave them float, and both are right.
  bool can_be_judged_in(const Scheme& scheme) const;

  /// Why a case lies outside the declaration, if it does.
  std::optional<std::string> unsupported(const MoeCase& moe_case) const;
  std::optional<std::string> unsupported(const Scheme& scheme) const;
  /// Beyond the numbers of ranks themselves.
  std::optional<std::string> unsupported_split(Parallelism parallelism, Index experts) const;
};

/// Every word that MoeSupport::features may hold.
std::vector<std::string> moe_features();
/// Those of MoeSupport::features that a scheme needs.
std::vector<std::string> features_of(const Scheme& scheme);

}  // namespace qc

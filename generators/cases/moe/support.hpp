#pragma once

#include <optional>
#include <string>
#include <vector>

#include "generators/cases/moe/case.hpp"
#include "generators/layouts/scheme_support.hpp"

namespace qc {

// The features that belong to no scheme and no MoeExtra, and that the suite asks about.
inline constexpr std::string_view kRoutedScaling = "routed-scaling";
inline constexpr std::string_view kNanLogits = "nan-logits";
inline constexpr std::string_view kGroupedRouting = "grouped-routing";
inline constexpr std::string_view kStrictLoading = "strict-loading";
inline constexpr std::string_view kStaticScales = "static-scales";

/// The MoE layers that an implementation declares it can run.
struct MoeSupport : SchemeSupport {
  /// Whose keys declare it, and give its numerics.
  std::string family = "moe";
  std::vector<DType> dtypes;
  std::vector<Index> tp;
  std::vector<Index> ep;
  /// Of the hidden size, and of each rank's intermediate size.
  Index size_multiple = 1;
  /// The kernel's tile, on and beside which cases are placed. 0: not declared.
  Index tile_m = 0;
  Index tile_n = 0;
  Index tile_k = 0;
  /// One layer may be split in both ways at once.
  bool tp_with_ep = true;
  /// Experts need not divide evenly over expert-parallel ranks.
  bool uneven_ep = true;

  /// Throws InputError if the numbers of ranks contradict `tp_with_ep`.
  void validate() const;

  /// What the sizes of a declared case in this scheme are multiples of.
  Index size_unit(const Scheme& scheme) const;
  /// The same for a rank's intermediate size.
  Index intermediate_unit(const Scheme& scheme, MoeExtra extra) const;
  /// Those of schemes() in which a declared case can have this extra.
  std::vector<Scheme> schemes_with(MoeExtra extra) const;

  bool takes(MoeExtra extra) const;
  bool takes_stacked() const;

  /// Why a case lies outside the declaration, if it does.
  std::optional<std::string> unsupported(const MoeCase& moe_case) const;
  using SchemeSupport::unsupported;
  /// Beyond the numbers of ranks themselves.
  std::optional<std::string> unsupported_split(Parallelism parallelism, Index experts) const;
};

/// Every word that MoeSupport::features may hold.
std::vector<std::string> moe_features();

}  // namespace qc

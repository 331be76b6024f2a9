#pragma once

#include <optional>
#include <string>
#include <vector>

#include "generators/moe/case.hpp"

namespace qc {

/// The MoE layers that an implementation declares it can run.
struct MoeSupport {
  std::vector<DType> dtypes;
  std::vector<std::string> layouts;
  /// Of "asymmetric", "act-order" and "channel".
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

  /// Throws InputError for a layout or a feature that does not exist: a typo would narrow the run.
  void validate() const;
  /// Everything that the generators can make, at this one's sizes and parallelism.
  MoeSupport with_every_scheme() const;

  /// The schemes that can be generated and are declared, the plainest first.
  std::vector<Scheme> schemes() const;
  /// What the sizes of a declared case in this scheme are multiples of.
  Index size_unit(const Scheme& scheme) const;

  /// Why a case lies outside the declaration, if it does.
  std::optional<std::string> objection_to(const MoeCase& moe_case) const;
  std::optional<std::string> objection_to(const Scheme& scheme) const;
};

/// Those of MoeSupport::features that a scheme needs.
std::vector<std::string> features_of(const Scheme& scheme);

}  // namespace qc

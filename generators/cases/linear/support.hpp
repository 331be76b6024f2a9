#pragma once

#include <optional>
#include <string>
#include <vector>

#include "generators/cases/linear/case.hpp"
#include "generators/layouts/scheme_support.hpp"

namespace qc {

inline constexpr std::string_view kBias = "bias";
inline constexpr std::string_view kPartialGroupFeature = "partial-group";

/// The dense layers that an implementation declares it can run.
struct LinearSupport : SchemeSupport {
  std::vector<DType> dtypes;
  /// kNone if it offers `linear.apply`, and the others if it has a loader.
  std::vector<LinearModule> modules;
  std::vector<Index> tp{1};
  /// Of each shard's outputs on a rank, and of a rank's inputs.
  Index n_multiple = 1;
  Index k_multiple = 1;
  /// The kernel's tile, on and beside which cases are placed. 0: not declared.
  Index tile_m = 0;
  Index tile_n = 0;
  Index tile_k = 0;

  /// What n and k are multiples of, in a declared case that is otherwise like this one.
  Index n_unit(const LinearCase& layer) const;
  Index k_unit(const LinearCase& layer) const;
  /// Why a case lies outside the declaration, if it does.
  std::optional<std::string> unsupported(const LinearCase& layer) const;
  using SchemeSupport::unsupported;
};

}  // namespace qc

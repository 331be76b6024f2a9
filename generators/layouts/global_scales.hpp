// The scales that serve a whole matrix, or all of its inputs.
#pragma once

#include "references/quant/scheme.hpp"

namespace qc {

/// The nearest such scale that the scheme's layout holds exactly. Some layouts store its
/// reciprocal, and only a power of two survives that.
double storable_global_scale(const Scheme& scheme, double scale);

inline InputScale storable(const Scheme& scheme, const InputScale& input) {
  return {storable_global_scale(scheme, input.scale), input.zero_point};
}

}  // namespace qc

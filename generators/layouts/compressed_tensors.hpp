#pragma once

#include "generators/layouts/encoder.hpp"

namespace qc {

/// A compressed-tensors config with this `actorder`. Under "weight" and its alias "static", the
/// order mattered only while quantizing, and no group map is stored.
Json compressed_tensors_config(const Scheme& scheme, const std::vector<std::string>& entries,
                               const Json& actorder);

}  // namespace qc

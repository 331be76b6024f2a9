#pragma once

#include <vector>

#include "suites/tools/audit/findings.hpp"
#include "suites/tools/compare/catalog.hpp"

namespace qc::compare {

/// A parameter of the quantized model, and the original's values in the same shape and order.
struct Pair {
  Parameter stored;
  Matrix original;
  /// The original's name on disk, with the part.
  std::string original_name;
  /// What the quantizer did to the original, as far as it is known.
  Rotation rotation;
};

struct Pairing {
  /// In the order of layers and experts.
  std::vector<Pair> pairs;
  /// Vectors that only the quantized model has, by which an engine may scale a module's inputs.
  std::vector<Parameter> input_scales;
  /// Parameters with another shape than the original's, and a sentence that gives both.
  std::vector<std::pair<Parameter, std::string>> misshapen;
  /// What cannot be read, and what has no counterpart.
  std::vector<audit::Finding> findings;
  /// As in Catalog.
  std::optional<std::vector<Index>> rotation_sizes;
  Index heads = 0;
  /// Why whole kinds of modules may differ on purpose. Empty if there is no such reason.
  std::string doubt;
};

/// Splits fused modules, so that either side may have them.
Pairing pair_up(Catalog quantized, Catalog original);

/// "model.layers.0.mlp.experts.gate_up_proj (expert 3, gate_proj)"
std::string full_name(const Parameter& parameter);

}  // namespace qc::compare

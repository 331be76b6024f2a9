#pragma once

#include <functional>
#include <vector>

#include "references/formats/layouts/decoder.hpp"
#include "references/formats/layouts/ggml_blocks.hpp"

namespace qc::compare {

/// The error that rounding to nearest leaves in a weight, as three parts whose squares add up. It
/// follows from the original's values and not from the stored scales, so a damaged scale cannot
/// excuse the error that it causes. The defaults are those of weights that stay float.
struct Precision {
  /// A share of the weight itself. Any float may have passed through bfloat16, more than once.
  float of_value = 0.003F;
  /// A share of its group's reach: the largest magnitude, or half the range if not symmetric.
  float of_reach = 0;
  /// Whatever the values are. Below this, float16 has no more digits.
  float absolute = 1e-7F;

  bool quantized = false;
  bool integer = false;
  bool symmetric = true;
  /// An importance matrix chose the scales. It may shrink a whole group to fit one weight exactly.
  bool weighted = false;
  /// Columns that share a scale. 0: the whole row.
  Index group_size = 0;
  /// Gives each column's group. Null: groups are runs.
  std::function<std::vector<Index>()> group_map;
};

/// The precision of a decoded module, without its group map.
Precision precision_of(const DecodedModule& module);
/// `weighted`: the file says that an importance matrix was used.
Precision precision_of(const BlockType& type, bool weighted);

}  // namespace qc::compare

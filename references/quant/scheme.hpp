#pragma once

#include <string>
#include <string_view>

#include "references/base/grid.hpp"

namespace qc {

/// The layout of a matrix that is stored as it is, in the model's float type.
inline constexpr std::string_view kFloatLayout = "float";

/// What a config asks of a module's inputs: to stay float, or to be quantized with scales that are
/// computed at run time or stored.
enum class Activations { kFloat, kDynamic, kStatic };

/// How one weight matrix is quantized: a layout, and the choices that the layout leaves open.
struct Scheme {
  std::string layout{kFloatLayout};
  Index bits = 16;
  /// Columns that share a scale. 0: the whole row.
  Index group_size = 0;
  /// Rows that share a scale. 0: all of them.
  Index block_rows = 1;
  /// Every zero point is the middle code, or the codes are floats.
  bool symmetric = true;
  /// A stored map assigns columns to groups.
  bool act_order = false;
  Activations activations = Activations::kFloat;

  bool quantized() const { return layout != kFloatLayout; }
  /// The scales across a matrix, and down it.
  Index groups_in(Index cols) const { return group_size == 0 ? 1 : ceil_div(cols, group_size); }
  Index blocks_in(Index rows) const { return block_rows == 0 ? 1 : ceil_div(rows, block_rows); }
  bool operator==(const Scheme&) const = default;
};

}  // namespace qc

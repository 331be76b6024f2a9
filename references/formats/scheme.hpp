#pragma once

#include <string>
#include <string_view>

#include "references/formats/grid.hpp"

namespace qc {

/// The layout of a matrix that is stored as it is, in the model's float type.
inline constexpr std::string_view kFloatLayout = "float";

/// How one weight matrix is quantized: a layout, and the choices that the layout leaves open.
struct Scheme {
  std::string layout{kFloatLayout};
  Index bits = 16;
  /// Columns that share a scale. 0: the whole row.
  Index group_size = 0;
  /// Rows that share a scale. 0: all of them.
  Index block_rows = 1;
  /// No zero points are stored.
  bool symmetric = true;
  /// A stored map assigns columns to groups.
  bool act_order = false;

  bool quantized() const { return layout != kFloatLayout; }
  bool operator==(const Scheme&) const = default;
};

}  // namespace qc

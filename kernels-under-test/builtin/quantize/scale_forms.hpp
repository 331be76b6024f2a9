// The forms in which a quantizer's scales can be asked for.
#pragma once

#include <string_view>

#include "builtin/support/scaled_view.hpp"

namespace builtin {

/// What a kernel writes through, and what its caller sees. The two can state different orders.
struct Scales {
  DeviceTensor tensor;
  ScaleView view;
};

/// Unwritten scales for [rows, width] codes, in one of the forms of docs/operations/fp8.md.
Scales allocate_scales(std::string_view form, const DeviceTensor& codes, std::int64_t group_size);

/// Column-major bytes, whatever the strides say.
ScaleView transposed_view(const DeviceTensor& scales, std::int64_t group_size);

/// Shuffled e8m0 scales come in whole tiles.
Shape padded_for_shuffle(std::int64_t rows, std::int64_t groups);

}  // namespace builtin

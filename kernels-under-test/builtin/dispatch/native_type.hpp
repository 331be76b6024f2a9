#pragma once

#include <string_view>

namespace builtin::fp8 {

/// PyTorch's name for the FP8 type of an architecture, such as "gfx942:xnack-".
const char* native_type_of(std::string_view architecture);

}  // namespace builtin::fp8

// What each architecture may use: WMMA, and which FP8 type. An architecture is named as HIP names
// it, such as "gfx1201:xnack-".
#pragma once

#include <string_view>

namespace builtin {

/// Setting this variable to 0 forces the scalar path.
inline constexpr const char* kWmmaSwitch = "QUANTCHECK_WMMA";

bool matmul_admits(std::string_view architecture);
/// Apart from the other gate, since an attention kernel may be written for gfx12 alone.
bool attention_admits(std::string_view architecture);

/// Read once in a process.
bool wmma_switched_on();

/// PyTorch's name for the FP8 type of an architecture.
const char* native_type_of(std::string_view architecture);

}  // namespace builtin

#pragma once

#include "references/base/json.hpp"

namespace qc {

/// Throws InputError, naming the key, unless a `quantization_config` has only keys and values that
/// its method is known to have. Any other could change what the stored tensors mean, as an online
/// rotation does. An absent config passes, and so does a key that is null or empty.
void require_known_settings(const JsonView& config);

/// Whether the codes are divided by their scales, as in GPTQModel's FP8, and not multiplied.
bool scales_divide(const JsonView& config);

}  // namespace qc

#pragma once

#include <optional>
#include <vector>

#include "references/base/json.hpp"

namespace qc {

/// Nothing unless a `quantization_config` declares that weights were rotated, as QuaRot, SpinQuant
/// and QuIP do. Otherwise the sizes of the blocks that it names, if any.
std::optional<std::vector<Index>> declared_rotation(const JsonView& config);

}  // namespace qc

// The formats that a quantizer of weights can be asked for, under the names that cases and
// declarations use for them.
#pragma once

#include <span>
#include <string>

#include "references/quant/scheme.hpp"

namespace qc {

struct WeightFormat {
  /// Such as "int4-group128-asymmetric", "fp8-block128" or "nvfp4".
  std::string id;
  Quantization quantization;
};

std::span<const WeightFormat> weight_formats();

}  // namespace qc

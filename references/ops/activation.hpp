// What lies between an expert's two GEMMs. Each result stands in float32, before it is stored.
#pragma once

#include "references/model/moe_layer.hpp"
#include "references/bounds/numerics.hpp"

namespace qc {

/// `gate` is not used by an activation that has none.
Estimate activated(const Activation& activation, const Estimate& gate, const Estimate& up,
                   DType dtype, const Numerics& numerics);

/// The activation of GptOssTerms.
Estimate gpt_oss_activated(double limit, const Estimate& gate, const Estimate& up, DType dtype,
                           const Numerics& numerics);

}  // namespace qc

// What lies between an expert's two GEMMs. Each result stands in float32, before it is stored.
#pragma once

#include "references/bounds/estimate_run.hpp"
#include "references/bounds/numerics.hpp"
#include "references/model/modules.hpp"

namespace qc {

/// `gate` is not used by an activation that has none.
Estimate activated(const Activation& activation, const Estimate& gate, const Estimate& up,
                   DType dtype, const Numerics& numerics);

/// The same in each lane.
EstimateRun activated(const Activation& activation, const EstimateRun& gate, const EstimateRun& up,
                      DType dtype, const Numerics& numerics);

}  // namespace qc

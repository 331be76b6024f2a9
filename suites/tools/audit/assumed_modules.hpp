// The modules of a config that comes without tensors.
#pragma once

#include <string>
#include <vector>

#include "references/formats/methods/selection.hpp"
#include "references/model/layer_plan.hpp"

namespace qc::audit {

/// The full names of the plan's projections. An architecture that is not known gets the usual
/// names, or those that the config's entries use in their place. Throws InputError if they are too
/// many.
std::vector<std::string> assumed_modules(const ModelSpec& architecture, const ModelPlan& plan,
                                         const ModuleSelection& selection);

/// An entry that may mean the modules of this block, under other names than the assumed ones. The
/// config then does not tell which of them are quantized. Null if there is none. Ask after the
/// selection has decided on each assumed module.
const Entry* entry_with_other_names(const ModuleSelection& selection, Block block);

}  // namespace qc::audit

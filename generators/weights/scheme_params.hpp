// A scheme as the parameters of a case.
#pragma once

#include "generators/space/params.hpp"
#include "references/quant/scheme.hpp"

namespace qc {

/// Its activations are those of the layout's plainest scheme. Throws InputError.
Scheme scheme_in(const Params& params);

/// The scheme's parameters, then the rest.
Params with_scheme(const Scheme& scheme, const Params& rest);

}  // namespace qc

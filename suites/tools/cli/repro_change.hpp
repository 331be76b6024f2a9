#pragma once

#include "suites/tools/cli/selection.hpp"

namespace qc {

/// `repro --red A --green B`: runs the same cases on both, and prints Markdown for a pull request.
ExitStatus reproduce_change(const ImplementationSpec& red_spec,
                            const ImplementationSpec& green_spec, const Selection& selection,
                            const Output& output);

}  // namespace qc

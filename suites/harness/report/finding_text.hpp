// The parts that every command's output is made of. reports/ has a whole run's.
#pragma once

#include <string>
#include <string_view>

#include "suites/harness/report/printable.hpp"
#include "suites/harness/report/results_json.hpp"
#include "suites/harness/run/runner.hpp"

namespace qc {

/// "  label     text", printable, with the text's further lines aligned under its first.
std::string field(std::string_view label, std::string_view text);

/// "builtin on gfx1100, emulated on the CPU, with BUG on"
std::string describe(const Implementation& implementation);

/// "wrong-values in moe.forward"
std::string headline(const Failure& failure);
std::string to_text(const Finding& finding);

}  // namespace qc

// The parts that every command's output is made of. reports/ has a whole run's.
#pragma once

#include <string>
#include <string_view>

#include "suites/harness/results_json.hpp"
#include "suites/harness/runner.hpp"

namespace qc {

/// With each control character but newline and tab, and each byte that is not UTF-8, spelled out
/// as \x1b or \u202e. A name from a stranger's file can then neither drive a terminal nor break
/// XML.
std::string printable(std::string_view text);

/// "  label     text", printable, with the text's further lines aligned under its first.
std::string field(std::string_view label, std::string_view text);

/// "builtin on gfx1100, emulated on the CPU, with BUG on"
std::string describe(const Implementation& implementation);

/// "wrong-values in moe.forward"
std::string headline(const Failure& failure);
std::string to_text(const Finding& finding);

}  // namespace qc

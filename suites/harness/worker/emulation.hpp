// Running a worker's AMD machine code on the interpreter, and what such a run leaves unchecked.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "suites/harness/check/failure.hpp"
#include "suites/harness/contract/call.hpp"

namespace qc {

/// What --emulate takes.
const Words& interpreter_architectures();

/// Skips a case that needs something which the interpreter lacks. That is no fault of the kernel.
Skip interpreter_limit(std::string_view what_it_lacks);
/// Whether a case was skipped for that reason.
bool is_interpreter_limit(const std::optional<std::string>& skipped_because);

void add_to(InstructionCounts& total, const InstructionCounts& more);
/// A line with their number, and that of each matrix instruction among them.
std::string summary_of(const InstructionCounts& executed);

/// What the cases of one command have done on the interpreter.
struct InterpreterUse {
  InstructionCounts executed;
  /// Cases, by the limit that they met.
  std::map<std::string, Index> limits;

  /// Counts cases that were skipped, if a limit was the reason.
  void add_skips(const std::optional<std::string>& reason, Index cases = 1);
  /// Why those cases do not amount to an emulated pass. Empty if they do.
  Words complaints() const;
  /// Throws Unavailable if there are complaints.
  void require_checked() const;
};

}  // namespace qc

#include "suites/harness/worker/emulation.hpp"

#include <fmt/format.h>

#include "suites/harness/worker/implementation.hpp"

namespace qc {
namespace {

/// Reports keep only a skip's reason, so this is how `merge` knows a limit too.
constexpr std::string_view kLimit = "a limit of quantcheck: ";

bool is_matrix_instruction(std::string_view mnemonic) {
  return mnemonic.starts_with("v_wmma_") || mnemonic.starts_with("v_swmmac_") ||
         mnemonic.starts_with("v_mfma_") || mnemonic.starts_with("v_smfmac_");
}

}  // namespace

const Words& interpreter_architectures() {
  static const Words architectures{"gfx1100", "gfx1201", "gfx942", "gfx950"};
  return architectures;
}

Skip interpreter_limit(std::string_view what_it_lacks) {
  return Skip{fmt::format("{}{}", kLimit, what_it_lacks)};
}

bool is_interpreter_limit(const std::optional<std::string>& skipped_because) {
  return skipped_because && skipped_because->starts_with(kLimit);
}

void add_to(InstructionCounts& total, const InstructionCounts& more) {
  for (const auto& [mnemonic, count] : more) total[mnemonic] += count;
}

std::string summary_of(const InstructionCounts& executed) {
  if (executed.empty()) return "";
  Index total = 0;
  Words matrix;
  for (const auto& [mnemonic, count] : executed) {
    total += count;
    if (is_matrix_instruction(mnemonic)) matrix.push_back(fmt::format("{} ({})", mnemonic, count));
  }
  return fmt::format("Emulated {} wave instructions. Matrix instructions: {}\n", total,
                     matrix.empty() ? "none" : fmt::format("{}", fmt::join(matrix, ", ")));
}

void InterpreterUse::add_skips(const std::optional<std::string>& reason, Index cases) {
  if (is_interpreter_limit(reason)) limits[*reason] += cases;
}

Words InterpreterUse::complaints() const {
  Words complaints;
  for (const auto& [limit, cases] : limits)
    complaints.push_back(fmt::format("{} case{} met {}", cases, cases == 1 ? "" : "s", limit));
  if (limits.empty() && executed.empty())
    complaints.emplace_back("the implementation launched no AMD kernel, so nothing was emulated");
  return complaints;
}

void InterpreterUse::require_checked() const {
  if (const Words all = complaints(); !all.empty())
    throw Unavailable(fmt::format("{}", fmt::join(all, "\n")));
}

}  // namespace qc

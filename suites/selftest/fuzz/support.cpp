#include "suites/selftest/fuzz/support.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "references/base/files.hpp"
#include "references/base/input_error.hpp"
#include "suites/tools/audit/checks.hpp"
#include "suites/tools/audit/values/value_checks.hpp"

namespace qc::fuzz {

std::string_view take_part(std::string_view& input) {
  constexpr std::string_view kSeparator = "\n====\n";
  const std::string_view part = input.substr(0, input.find(kSeparator));
  input.remove_prefix(std::min(input.size(), part.size() + kSeparator.size()));
  return part;
}

void allow_refusal(const std::function<void()>& step) {
  try {
    step();
  } catch (const InputError&) {
    return;
  }
}

void audit_model(const ModelConfig& config) {
  audit::Findings findings;
  const audit::Model model(config, kRanks, findings);
  for (const auto check : {audit::check_completeness, audit::check_exclusions, audit::check_fusions,
                           audit::check_tensors, audit::check_splits, audit::check_entries}) {
    check(model, findings);
  }
  audit::ReadProgress progress([](Index, Index) {});
  audit::check_values(model, config, progress, findings);
  findings.text();
  compact(findings.json());
}

}  // namespace qc::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chose the name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const qc::TemporaryDirectory folder;
  qc::fuzz::allow_refusal(
      [&] { qc::fuzz::try_input({reinterpret_cast<const char*>(data), size}, folder.path()); });
  return 0;
}

#include "suites/tools/cli/summary.hpp"

#include <cstdio>

#include <fmt/core.h>

#include "suites/harness/report/printable.hpp"
#include "suites/harness/report/run_text.hpp"

namespace qc {

std::vector<Option> Summary::options() {
  return {{"--report DIR", &path_, "Write report.json, junit.xml and report.html there"}};
}

void Summary::prepare(const std::vector<std::filesystem::path>& inputs) {
  if (!path_.empty()) folder_.emplace(path_, inputs);
}

ExitStatus Summary::deliver(const RunReport& report, const Output& output) const {
  output.text(summary_of(report));
  std::string error = report.error;
  Json document = to_json(report);
  try {
    if (folder_) folder_->write(document);
  } catch (const InputError& unwritten) {
    error += (error.empty() ? "" : "\n") + std::string(unwritten.what());
    document["error"] = error;
  }
  output.json(document);
  if (!error.empty()) fmt::print(stderr, "quantcheck: {}\n", printable(error));

  const Verdict verdict = report.verdict();
  if (verdict == Verdict::kFailed) return ExitStatus::kFailed;
  if (!error.empty()) return ExitStatus::kUnusable;
  return verdict == Verdict::kPassed ? ExitStatus::kHeld : ExitStatus::kNothingRan;
}

}  // namespace qc

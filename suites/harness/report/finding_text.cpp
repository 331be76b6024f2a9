#include "suites/harness/report/finding_text.hpp"

#include <fmt/format.h>

namespace qc {
namespace {

std::string reruns_of(const Finding& finding) {
  return fmt::format("{}: it failed {} of {} runs",
                     finding.failing_runs == finding.runs ? "deterministic" : "flaky",
                     finding.failing_runs, finding.runs);
}

}  // namespace

std::string field(std::string_view label, std::string_view text) {
  return fmt::format("  {:<8}{}\n", label, indented(text, 10));
}

std::string describe(const Implementation& implementation) {
  std::string text = implementation.spec().name;
  if (const std::string version = implementation.declaration().text("version"); !version.empty()) {
    text += " (" + version + ")";
  }
  const std::string device = implementation.declaration().text("device");
  if (const std::string& architecture = implementation.spec().emulate; !architecture.empty()) {
    text += fmt::format(" as {} machine code, emulated on the CPU", architecture);
  } else if (!device.empty()) {
    text += " on " + device;
  }
  if (!implementation.spec().wrap.empty()) text += ", under " + implementation.spec().wrap;
  if (const auto& mutants = implementation.spec().mutants; !mutants.empty()) {
    text += fmt::format(", with {} on", fmt::join(mutants, " and "));
  }
  return printable(text);
}

std::string headline(const Failure& failure) {
  return kFailureNames(failure.kind) +
         (failure.operation.empty() ? "" : " in " + failure.operation);
}

std::string to_text(const Finding& finding) {
  const Failure& failure = finding.failure;
  std::string text = printable(fmt::format("FAILED {}: {}\n", finding.property, headline(failure)));
  const Diagnosis& diagnosis = failure.diagnosis;
  text += field("case", finding.description);
  if (!finding.trigger.empty()) text += field("trigger", finding.trigger);
  if (!diagnosis.kernel.empty()) text += field("kernel", diagnosis.kernel);
  text += field("what", failure.what());
  if (!diagnosis.where.empty()) text += field("where", diagnosis.where);
  if (finding.stage) {
    const auto& [id, stage_failure] = *finding.stage;
    text += field("stage", fmt::format("{} is the first to fail alone: {}\n{}", id,
                                       kFailureNames(stage_failure.kind), stage_failure.what()));
  }
  if (diagnosis.cause) {
    text += field("cause", fmt::format("{} ({})", diagnosis.cause->words,
                                       kMistakeNames(diagnosis.cause->kind)));
  } else if (diagnosis.searched) {
    text += field("cause", "not known: no one mistake explains both this case and another");
  }
  if (!finding.passes_as.empty()) {
    text +=
        field("bounds", fmt::format("it passes with the numerics '{}'. If your kernel rounds in "
                                    "that way,\nrun `quantcheck calibrate` to find what to declare",
                                    finding.passes_as));
  }
  if (finding.runs > 1) text += field("rerun", reruns_of(finding));
  if (!finding.replay.empty()) text += field("replay", finding.replay);
  if (!finding.entry.is_null()) text += field("expect", compact(finding.entry));
  return text;
}

}  // namespace qc

#include "suites/harness/report/run_report.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/report/report_folder.hpp"
#include "suites/harness/report/results_json.hpp"
#include "suites/harness/report/stored_format.hpp"

namespace qc {
namespace {

constexpr EnumNames<Verdict, 4> kVerdictNames("verdict", "passed", "failed", "incomplete",
                                              "nothing-checked");

Json to_json(const EntryStatus& entry) {
  return Json{{"link", entry.link},
              {"expired_on", entry.expired_on},
              {"judged_by_cases", entry.judged_by_cases},
              {"witness_passed", entry.witness_passed},
              {"passed", entry.passed},
              {"failed", entry.failed}};
}

EntryStatus entry_from(const JsonView& object) {
  return {object["link"].text(),
          object["expired_on"].text(),
          object["judged_by_cases"].boolean(),
          object["witness_passed"].boolean(),
          count_from(object["passed"]),
          count_from(object["failed"])};
}

}  // namespace

RunTotals RunReport::totals() const {
  RunTotals totals;
  for (const PropertyResult& result : properties) {
    totals.passed += result.passed;
    totals.failed += result.failed;
    totals.skipped += result.skipped();
    totals.expected_failures += result.expected_failures();
    totals.missed_edges += std::ssize(result.missed_edges());
    totals.biased += result.bias().empty() ? 0 : 1;
    totals.judged += result.judged();
  }
  return totals;
}

Counts RunReport::kernel_counts() const {
  Counts counts;
  for (const std::string& kernel : kernels) counts[kernel] = 0;
  for (const PropertyResult& result : properties) {
    for (const auto& [kernel, cases] : result.kernels) counts[kernel] += cases;
  }
  return counts;
}

InterpreterUse RunReport::interpreter_use() const {
  InterpreterUse use;
  for (const PropertyResult& result : properties) {
    add_to(use.executed, result.instructions);
    for (const auto& [reason, cases] : result.skips) use.add_skips(reason, cases);
  }
  return use;
}

std::vector<std::string> RunReport::stale_entries() const {
  // The case that still fails may be one that another shard has, or that did not run.
  const bool saw_all = interpreter_use().limits.empty() &&
                       std::ranges::all_of(properties, [](const PropertyResult& result) {
                         return result.completed == result.planned;
                       });
  std::vector<std::string> stale;
  for (const EntryStatus& entry : entries) {
    const bool cases_pass = entry.judged_by_cases && entry.passed > 0 && entry.failed == 0;
    if (!entry.expired_on.empty()) {
      stale.push_back(
          fmt::format("the expected failure {} expired on {}", entry.link, entry.expired_on));
    } else if (entry.witness_passed || (saw_all && cases_pass)) {
      stale.push_back(
          fmt::format("the expected failure {} now passes; remove its entry", entry.link));
    }
  }
  return stale;
}

Words RunReport::unchecked() const {
  const InterpreterUse use = interpreter_use();
  // A call that fails brings back no counts, so only passes show that nothing was launched.
  const bool all_passed = totals().passed > 0 && totals().failed == 0;
  const bool ask_interpreter = !emulated.empty() && (all_passed || !use.limits.empty());
  Words complaints = ask_interpreter ? use.complaints() : Words();
  std::map<std::string, bool> was_checked;
  for (const PropertyResult& result : properties) {
    const bool out_of_time = result.completed == 0 && result.skips.contains(kTimeUp);
    if (out_of_time) complaints.push_back(result.id + " had no case before the time was up");
    // A property that can run may have all its judged cases in other shards.
    was_checked[result.id] =
        result.was_checked() || out_of_time || (shard.count > 1 && result.planned > 0);
  }
  for (const std::string& name : unchecked_among(named, was_checked))
    complaints.push_back(name + " was asked for, and none of its cases was judged");
  return complaints;
}

Verdict RunReport::verdict() const {
  const RunTotals all = totals();
  if (all.failed > 0 || all.missed_edges > 0 || all.biased > 0 || !stale_entries().empty())
    return Verdict::kFailed;
  if (!error.empty()) return Verdict::kIncomplete;
  return all.judged > 0 && unchecked().empty() ? Verdict::kPassed : Verdict::kNothingChecked;
}

Json to_json(const RunReport& report) {
  Json properties = Json::array();
  for (const PropertyResult& result : report.properties) properties.push_back(to_json(result));
  Json entries = Json::array();
  for (const EntryStatus& entry : report.entries) entries.push_back(to_json(entry));

  const RunTotals totals = report.totals();
  Json document{
      {"format", kReportFormat},
      {"version", kReportVersion},
      {"release", report.release},
      {"verdict", kVerdictNames(report.verdict())},
      {"implementation", report.implementation},
      {"tier", report.tier},
      {"seed", report.seed},
      {"shard", report.shard.number},
      {"shards", report.shard.count},
      {"named", report.named},
      {"withdrawn", report.withdrawn},
      {"kernels", report.kernel_counts()},
      {"unchecked", report.unchecked()},
      {"passed", totals.passed},
      {"failed", totals.failed},
      {"skipped", totals.skipped},
      {"expected_failures", totals.expected_failures},
      {"stale_entries", report.stale_entries()},
      {"entries", entries},
      {"properties", properties},
  };
  if (!report.emulated.empty()) document["emulated"] = report.emulated;
  if (!report.error.empty()) document["error"] = report.error;
  return document;
}

RunReport run_report_from(const JsonView& document) {
  require_format(document, kReportFormat, kReportVersion);
  if (!document["properties"].present()) document.reject("is not a report of `run`");
  const Index shards = document["shards"].integer_in(1, RunShard::kMost);
  RunReport report{.release = document["release"].text(),
                   .implementation = document["implementation"].text(),
                   .emulated = document["emulated"].text_or(""),
                   .tier = document["tier"].text(),
                   .seed = document["seed"].integer(),
                   .shard = {document["shard"].integer_in(1, shards), shards},
                   .named = document["named"].texts(),
                   .withdrawn = settings_of(document["withdrawn"]),
                   .error = document["error"].text_or("")};
  for (const auto& [kernel, cases] : document["kernels"].members())
    report.kernels.emplace_back(kernel);
  for (const JsonView& object : document["properties"].items())
    report.properties.push_back(property_result_from(object));
  for (const JsonView& object : document["entries"].items())
    report.entries.push_back(entry_from(object));
  return report;
}

}  // namespace qc

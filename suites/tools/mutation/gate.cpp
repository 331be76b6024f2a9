#include "suites/tools/mutation/gate.hpp"

#include <algorithm>
#include <optional>

#include <fmt/core.h>

#include "suites/harness/report/finding_text.hpp"
#include "suites/harness/run/jobs/job.hpp"
#include "suites/harness/run/runner.hpp"
#include "suites/harness/worker/emulation.hpp"
#include "suites/harness/worker/interruption.hpp"

namespace qc {
namespace {

Json result_or_red(Index number, const std::function<Json(Index)>& task) {
  try {
    return Json{{"task", number}, {"result", task(number)}};
  } catch (const RedBaseline& red) {
    return Json{{"red", red.what()}};
  }
}

}  // namespace

GreenCases GreenCases::from_json(const JsonView& object) {
  GreenCases green{{}, object["slowest_seconds"].real()};
  for (const JsonView& params : object["passed"].items())
    green.passed.push_back(Params::from_json_as_written(params));
  for (const auto& [mnemonic, count] : object["instructions"].members())
    green.instructions[mnemonic] = count.integer();
  return green;
}

Json GreenCases::to_json() const {
  Json cases = Json::array();
  for (const Params& params : passed) cases.push_back(params.to_json());
  return Json{
      {"passed", cases}, {"slowest_seconds", slowest_seconds}, {"instructions", instructions}};
}

GreenCases run_unmutated(const Property& property, Implementation& implementation,
                         const RunOptions& options) {
  const Runner runner(property, {&implementation}, options);
  GreenCases green;
  runner.run_until([&](const CaseRun& ran) {
    const CaseOutcome outcome = runner.outcome_of(ran);
    if (outcome.finding)
      throw RedBaseline("The unmutated run must be green first.\n\n" + to_text(*outcome.finding));
    if (is_interpreter_limit(outcome.skipped_because))
      throw Unavailable(fmt::format("{} met {}", property.id, *outcome.skipped_because));
    add_to(green.instructions, outcome.evidence.instructions);
    if (outcome.excused_by) return false;
    if (!outcome.skipped_because) green.passed.push_back(ran.params);
    green.slowest_seconds = std::max(green.slowest_seconds, ran.taken.count());
    return false;
  });
  return green;
}

void in_jobs(Index count, Index jobs, const std::function<Json(Index)>& task,
             const std::function<void(Index, const JsonView&)>& done) {
  catch_interruptions();
  JobPool pool(jobs, [&] {
    return [&](const std::string& request) {
      return write_answer([&] { return result_or_red(std::stol(request), task); });
    };
  });
  for (Index started = 0, finished = 0; finished < count;) {
    while (started < count && pool.has_room()) pool.submit(std::to_string(started++));
    const std::optional<std::string> line = pool.wait();
    if (!line) continue;
    const JsonView answer = read_answer(*line);
    if (answer["red"].present()) throw RedBaseline(answer["red"].text());
    done(answer["task"].integer(), answer["result"]);
    ++finished;
  }
}

}  // namespace qc

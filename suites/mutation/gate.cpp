#include "suites/mutation/gate.hpp"

#include <algorithm>
#include <chrono>

#include <fmt/core.h>

#include "suites/harness/interruption.hpp"
#include "suites/harness/jobs/case_server.hpp"
#include "suites/harness/jobs/job_pool.hpp"
#include "suites/harness/report.hpp"

namespace qc {
namespace {

JsonValue answer_to(Index number, const std::function<JsonValue(Index)>& task) {
  JsonValue answer = JsonValue::object({{"task", number}});
  try {
    answer.set("result", task(number));
  } catch (const RedBaseline& red) {
    answer.set("red", red.what());
  } catch (const Unavailable& unavailable) {
    answer.set("unavailable", unavailable.what());
  } catch (const std::exception& error) {
    answer.set("error", error.what());
  }
  return answer;
}

}  // namespace

GreenCases GreenCases::from_json(const JsonView& object) {
  GreenCases green{{}, object["slowest_seconds"].real()};
  for (const JsonView& params : object["passed"].items())
    green.passed.push_back(Params::from_json(params));
  return green;
}

JsonValue GreenCases::to_json() const {
  JsonValue cases = JsonValue::list();
  for (const Params& params : passed) cases.push(params.to_json());
  return JsonValue::object({{"passed", cases}, {"slowest_seconds", slowest_seconds}});
}

GreenCases run_unmutated(const Property& property, Implementation& implementation,
                         const RunOptions& options) {
  std::optional<CasePlan> plan;
  try {
    plan.emplace(property, implementation.declaration(), options);
  } catch (const Skip&) {
    return {};
  }
  GreenCases green;
  for (Index index = 0; index < plan->size(); ++index) {
    const Params params = plan->at(index);
    const auto start = std::chrono::steady_clock::now();
    const CaseResult result = run_case(property, params, implementation);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    if (result.failure) {
      if (options.excuse_for(property, params, *result.failure, implementation.declaration()))
        continue;
      throw RedBaseline(fmt::format(
          "The unmutated run must be green first.\n\n{}",
          to_text(Finding{property.id, params, property.describe(params), *result.failure})));
    }
    if (!result.skipped_because) green.passed.push_back(params);
    green.slowest_seconds = std::max(green.slowest_seconds, taken.count());
  }
  return green;
}

void in_jobs(Index count, Index jobs, const std::function<JsonValue(Index)>& task,
             const std::function<void(Index, const JsonView&)>& done) {
  catch_interruptions();
  JobPool pool(jobs, [&] {
    return
        [&](const std::string& request) { return answer_to(std::stol(request), task).compact(); };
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

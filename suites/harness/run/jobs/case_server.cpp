#include "suites/harness/run/jobs/case_server.hpp"

#include "suites/harness/report/finding_text.hpp"
#include "suites/harness/run/jobs/job.hpp"
#include "suites/harness/run/jobs/job_count.hpp"

namespace qc {

std::string plan_request() {
  return compact(Json{{"plan", true}});
}

std::string start_request() {
  return compact(Json{{"start", true}});
}

std::string request_for(const Task& task) {
  Json request{{"property", task.property}, {"index", task.index}};
  if (task.finding) request["finding"] = to_json(*task.finding);
  return compact(request);
}

std::string witness_request(Index entry) {
  return compact(Json{{"witness", entry}});
}

std::string CaseServer::answer(const std::string& request) {
  return write_answer([&] { return respond(JsonView::parse(request, "the runner's request")); });
}

Json CaseServer::respond(const JsonView& request) {
  if (request["start"].present()) return start();
  if (request["plan"].present()) {
    implementation_.emplace(workload_.spec);
    return Json{{"report", to_json(plan())},
                {"claims_gpu", claims_gpu(implementation_->declaration())}};
  }
  if (const JsonView entry = request["witness"]; entry.present()) {
    return Json::object(
        {{"witness_passed", witness_passes(workload_.options.expected.at(entry.integer()))}});
  }

  const Index property = request["property"].integer();
  const Index index = request["index"].integer();
  const Runner& cases = cases_of(property);
  const Params params = cases.plan().at(index);
  Json answer{{"property", property}, {"index", index}};
  if (const JsonView finding = request["finding"]; finding.present())
    return merged(answer,
                  {{"finding", to_json(cases.study(params, finding_from(finding).failure))}});
  return merged(answer, {{"outcome", to_json(cases.outcome_of(cases.run(params)))}});
}

Json CaseServer::start() try {
  implementation_.emplace(workload_.spec);
  return Json{{"started", true}};
} catch (const std::exception& error) {
  return Json{{"started", false}, {"reason", error.what()}};
}

RunReport CaseServer::plan() {
  RunReport report{.implementation = describe(*implementation_),
                   .emulated = workload_.spec.emulate,
                   .withdrawn = implementation_->declaration().withdrawn(),
                   .kernels = implementation_->declaration().words("kernels")};
  for (Index property = 0; property < std::ssize(workload_.properties); ++property)
    report.properties.push_back(cases_of(property).empty_result());
  for (const ExpectedFailure& entry : workload_.options.expected) {
    report.entries.push_back(
        {.link = entry.link,
         .expired_on = entry.expired() ? entry.expires : "",
         .judged_by_cases = !entry.witness && entry.applies_to(implementation_->declaration())});
  }
  return report;
}

bool CaseServer::witness_passes(const ExpectedFailure& entry) {
  if (!entry.applies_to(implementation_->declaration())) return false;
  for (const Property* property : workload_.properties) {
    if (property->id != entry.witness->first) continue;
    const CaseResult result = run_case(*property, entry.witness->second, *implementation_);
    return !result.failure && !result.skipped_because;
  }
  return false;
}

const Runner& CaseServer::cases_of(Index property) {
  return runs_
      .try_emplace(property, *workload_.properties.at(property), std::vector{&*implementation_},
                   workload_.options)
      .first->second;
}

}  // namespace qc

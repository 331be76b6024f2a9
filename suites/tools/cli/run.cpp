#include <charconv>
#include <cmath>
#include <map>
#include <string_view>

#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/report/run_text.hpp"
#include "suites/harness/run/jobs/parallel_run.hpp"
#include "suites/harness/worker/interruption.hpp"
#include "suites/tools/cli/progress_line.hpp"
#include "suites/tools/cli/selection.hpp"
#include "suites/tools/cli/summary.hpp"

namespace qc {
namespace {

Seconds duration_of(const std::string& text) {
  const std::map<std::string_view, double> seconds_in{{"s", 1}, {"m", 60}, {"h", 3600}};
  double amount = 0;
  const char* end = text.data() + text.size();
  const auto unit = seconds_in.find({std::from_chars(text.data(), end, amount).ptr, end});
  if (unit == seconds_in.end() || !std::isfinite(amount) || amount <= 0)
    throw InputError("--for takes a time such as 90s, 10m or 1.5h, not '" + text + "'");
  return Seconds(amount * unit->second);
}

class RunCommand final : public Command {
 public:
  Help help() const override {
    return {"run",
            "Check an implementation on generated cases, or on a checkpoint",
            {"run --suite moe", "run --impl ./my_kernels.so --tier standard",
             "run --jobs 8 --for 10m --report out", "run --seed 7 --shard 2/2 --report shard-2",
             "run --checkpoint ./model", "run --suite moe --mutant rdna3-moe-n-first-layout"}};
  }

  std::vector<Option> options() override {
    const std::vector<Option> own{
        {"--case CASE", &case_, "Run just this case of one property, as a failure prints it"},
        {"--jobs N", &jobs_, "Cases at a time, each with a worker of its own. Default: 1"},
        {"--for TIME", &duration_, "Draw cases until this time is up, such as 90s, 10m or 2h"},
        {"--shard I/N", &shard_, "Run part I of N, from 1, for `merge`. Needs --seed"},
    };
    return joined({implementation_.options(), selection_.options(), own, summary_.options()});
  }

  ExitStatus run(const Output& output) override {
    Workload workload{.spec = implementation_.applied_to(selection_.defaults()),
                      .options = selection_.run_options()};
    for (const Property* property : selection_.properties())
      workload.properties.push_back({property, suite_of(property->id).properties});
    if (!case_.empty()) workload.options.given_case = given_case(workload);
    const ParallelOptions chosen = parallel();
    summary_.prepare(selection_.expected_files());

    catch_interruptions();
    ParallelRun run(workload, chosen);
    RunReport& report = run.report();
    report.release = QUANTCHECK_VERSION;
    report.tier = selection_.tier();
    report.seed = workload.options.seed;
    output.text(heading_of(report));

    ProgressLine line;
    const auto show = [&](PropertyResult& result) {
      line.erase();
      for (Finding& finding : result.findings) selection_.save(finding, workload.spec);
      output.text(to_text(result));
    };
    run.finish({.concluded = show,
                .progressed = [&](const Progress& progress) { line.show(progress, report); }});
    return summary_.deliver(report, output);
  }

 private:
  Params given_case(const Workload& workload) const {
    if (workload.properties.size() != 1)
      throw InputError("--case needs --suite with one property, such as moe.whole_path");
    if (workload.options.cases || !duration_.empty())
      throw InputError("--case runs one case, so it takes neither --cases nor --for");
    Params params = Params::from_text(case_);
    property_of_case(workload.properties.front().property->id, params);
    return params;
  }

  ParallelOptions parallel() const {
    ParallelOptions parallel{checked_count(jobs_, "--jobs", kMostJobs).value_or(1),
                             RunShard::parse(shard_)};
    if (parallel.shard.count > 1 && !selection_.has_seed())
      throw InputError("--shard needs --seed, or each shard would draw other cases");
    if (!duration_.empty()) parallel.duration = duration_of(duration_);
    return parallel;
  }

  ImplementationOptions implementation_;
  Selection selection_;
  Summary summary_;
  std::optional<Index> jobs_;
  std::string case_;
  std::string duration_;
  std::string shard_ = "1/1";
};

const RegisteredCommand kRegistered(make_command<RunCommand>);

}  // namespace
}  // namespace qc

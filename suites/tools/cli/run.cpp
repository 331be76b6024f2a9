// `run`, and `merge`, which ends a sharded run in the same way.
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <map>
#include <string_view>

#include <fmt/core.h>

#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/report/merge.hpp"
#include "suites/harness/report/printable.hpp"
#include "suites/harness/report/report_folder.hpp"
#include "suites/harness/report/run_text.hpp"
#include "suites/harness/run/jobs/parallel_run.hpp"
#include "suites/harness/worker/interruption.hpp"
#include "suites/tools/cli/command.hpp"
#include "suites/tools/cli/status_line.hpp"

namespace qc {
namespace {

/// As long as shrinking may take.
constexpr std::chrono::seconds kTriggerBudget{20};

/// How `run` and `merge` end: with a summary, the files of --report, and an exit status.
class Summary {
 public:
  void add_to(CLI::App& app) {
    app.add_option("--report", path_, "Write report.json, junit.xml and report.html there")
        ->type_name("DIR");
    app.add_flag("--verbose", verbose_, "Print every property's counts, skips, notes and failures");
  }
  bool verbose() const { return verbose_; }

  /// Takes the folder over, if one is named. Throws InputError.
  void prepare(const std::vector<std::filesystem::path>& inputs) {
    if (!path_.empty()) folder_.emplace(path_, inputs);
  }
  ExitStatus deliver(const RunReport& report, const RunText& text, const Output& output) const;

 private:
  std::string path_;
  bool verbose_ = false;
  std::optional<ReportFolder> folder_;
};

ExitStatus Summary::deliver(const RunReport& report, const RunText& text,
                            const Output& output) const {
  output.text(text.summary_of(report));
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

/// Accepts a time with a unit.
CLI::Validator in_seconds() {
  using Units = CLI::AsNumberWithUnit;
  const Units units(std::map<std::string, double>{{"s", 1}, {"m", 60}, {"h", 3600}},
                    Units::UNIT_REQUIRED);
  return (units & CLI::Range(0.001, 1e9)).description("");
}

class RunCommand final : public Command {
 public:
  Help help() const override {
    return {"run",
            "Check an implementation on generated cases, or on a checkpoint",
            {"run --suite moe", "run --impl ./my_kernels.so --tier standard",
             "run --for 10m --report out", "run --seed 7 --shard 2/2 --report shard-2",
             "run --checkpoint ./model", "run --suite moe --mutant rdna3-moe-n-first-layout"}};
  }

  void add_options(CLI::App& app) override {
    implementation_.add_to(app);
    selection_.add_to(app);
    app.add_option("--case", case_, "Run just this case of one property, as a failure prints it")
        ->type_name("CASE");
    add_jobs_option(app, jobs_, "Cases");
    app.add_option("--for", seconds_, "Draw cases until this time is up, such as 90s, 10m or 2h")
        ->type_name("TIME")
        ->transform(in_seconds());
    app.add_option("--shard", shard_, "Run part I of N, from 1, for `merge`. Needs --seed")
        ->type_name("I/N");
    app.add_flag("--no-trigger", no_trigger_, "Do not vary a failing case to see what matters");
    summary_.add_to(app);
    app.add_flag("--list", list_, "Name the properties that these options select, and run none");
  }

  ExitStatus run(const Output& output) override {
    Workload workload{selection_.implementation(implementation_), selection_.properties(),
                      selection_.run_options()};
    if (!case_.empty()) workload.options.given_case = given_case(workload);
    if (!no_trigger_) workload.options.trigger_budget = kTriggerBudget;
    const ParallelOptions chosen = parallel();
    if (list_) return list(workload, output);
    summary_.prepare(selection_.expected_files());

    catch_interruptions();
    ParallelRun run(workload, chosen);
    RunReport& report = run.report();
    report.release = QUANTCHECK_VERSION;
    report.tier = selection_.tier();
    report.seed = workload.options.seed;
    output.text(heading_of(report));

    RunText text(summary_.verbose());
    StatusLine line(StatusLine::Shown::kOnTerminalOnly);
    const auto counts = [&] {
      const RunTotals totals = report.totals();
      return fmt::format("{} passed, {} failed", totals.passed, totals.failed);
    };
    const auto show = [&](PropertyResult& result) {
      line.erase();
      for (Finding& finding : result.findings) selection_.save(finding, workload.spec);
      output.text(text.of(result));
    };
    const auto warn = [&](const std::string& reason) {
      line.erase();
      fmt::print(stderr,
                 "quantcheck: going on with fewer jobs, since a further worker failed: {}\n",
                 printable(reason));
    };
    run.finish(
        {.concluded = show,
         .progressed = [&](const Progress& progress) { line.show(progress.share_done, counts); },
         .not_started = warn});
    line.erase();
    return summary_.deliver(report, text, output);
  }

 private:
  static ExitStatus list(const Workload& workload, const Output& output) {
    Json items = Json::array();
    for (const Property* property : workload.properties) {
      output.text(property->id + "\n");
      items.push_back(Json{{"id", property->id}, {"summary", property->summary}});
    }
    output.json(items);
    return ExitStatus::kHeld;
  }

  Params given_case(const Workload& workload) const {
    if (workload.properties.size() != 1)
      throw InputError("--case needs --suite with one property, such as moe.whole_path");
    if (workload.options.cases || seconds_)
      throw InputError("--case runs one case, so it takes neither --cases nor --for");
    Params params = Params::from_text(case_);
    property_of_case(workload.properties.front()->id, params);
    return params;
  }

  ParallelOptions parallel() const {
    ParallelOptions parallel{jobs_, RunShard::parse(shard_)};
    if (parallel.shard.count > 1 && !selection_.has_seed())
      throw InputError("--shard needs --seed, or each shard would draw other cases");
    if (seconds_) parallel.duration = Seconds(*seconds_);
    return parallel;
  }

  ImplementationOptions implementation_;
  Selection selection_;
  Summary summary_;
  std::optional<Index> jobs_;
  std::string case_;
  std::optional<double> seconds_;
  bool no_trigger_ = false;
  bool list_ = false;
  std::string shard_ = "1/1";
};

std::filesystem::path report_of_run(const std::filesystem::path& path) {
  std::filesystem::path file = std::filesystem::is_directory(path) ? path / kReportJsonName : path;
  if (JsonView::read(file)["mutation"].present()) {
    throw InputError(file,
                     "is a report of `mutate`, and only those of `run` are merged. Each shard of "
                     "`mutate` gives a verdict of its own: gate on them all");
  }
  return file;
}

class MergeCommand final : public Command {
 public:
  Help help() const override {
    return {"merge",
            "Join the reports of a run's shards into one verdict",
            {"merge shard-1 shard-2", "merge shard-* --report merged"}};
  }

  void add_options(CLI::App& app) override {
    app.add_option("REPORT", paths_, "Each shard's --report folder, or its JSON")->required();
    summary_.add_to(app);
  }

  ExitStatus run(const Output& output) override {
    std::vector<std::filesystem::path> files;
    files.reserve(paths_.size());
    for (const std::string& path : paths_) files.push_back(report_of_run(path));
    const RunReport report = merge_shards(files);
    summary_.prepare(files);

    output.text(heading_of(report));
    RunText text(summary_.verbose());
    for (const PropertyResult& result : report.properties) output.text(text.of(result));
    return summary_.deliver(report, text, output);
  }

 private:
  std::vector<std::string> paths_;
  Summary summary_;
};

const RegisteredCommand kRun(make_command<RunCommand>);
const RegisteredCommand kMerge(make_command<MergeCommand>);

}  // namespace
}  // namespace qc

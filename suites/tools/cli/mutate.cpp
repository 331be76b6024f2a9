#include <algorithm>
#include <filesystem>
#include <iterator>

#include <fmt/core.h>

#include "references/base/lookup.hpp"
#include "references/base/parallel.hpp"
#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/report/finding_text.hpp"
#include "suites/harness/report/report_folder.hpp"
#include "suites/harness/run/run_shard.hpp"
#include "suites/tools/cli/mutate_source.hpp"
#include "suites/tools/cli/selection.hpp"
#include "suites/tools/mutation/matrix_report.hpp"
#include "suites/tools/mutation/source/score.hpp"
#include "suites/tools/mutation/stryker.hpp"

namespace qc {
namespace {

/// Fixed, so that shards agree, a run resumes, and a gate gives one answer for one tree.
constexpr Index kDefaultSeed = 1;

class MutateCommand final : public Command {
 public:
  Help help() const override {
    return {"mutate",
            "Show that the tests catch every known bug, or mechanical changes to the source",
            {"mutate", "mutate --impl ./my_kernels.so --bugs ./bugs",
             "mutate --source --since origin/main",
             "mutate --source --file src --build ./build.sh --impl ./plugin.so --count 100"}};
  }

  std::vector<Option> options() override {
    const std::vector<Option> own{
        {"ID", &ids_, "Only these bugs, or with --source, these mutants"},
        {"--seed N", &seed_, "Of the cases, and of --count. Default: 1"},
        {"--shard I/N", &shard_, "Take part I of N of the bugs or mutants, from 1"},
        {"--jobs N", &jobs_, "Mutants at a time. Default: 1, or all cores for our own kernels"},
        {"--report DIR", &report_, "Write Stryker's JSON, and ours with JUnit XML and HTML"},
        {"--source", &source_, "Mutate the source, in a copy of the tree"},
    };
    return joined(
        {own,
         only(implementation_.options(), {"--impl", "--bugs", "--set", "--numerics", "--timeout"}),
         only(selection_.options(), {"--suite", "--tier", "--cases", "--expect"}),
         source_options_.options()});
  }

  ExitStatus run(const Output& output) override {
    if (!source_ && source_options_.any_given())
      throw InputError("--plan, --file, --build, --since, --count and --work need --source");
    const bool ours =
        implementation_.applied_to({}).name == "builtin" && !source_options_.has_plan();
    GateOptions gate{selection_.properties(), selection_.run_options(),
                     checked_count(jobs_, "--jobs", kMostJobs).value_or(ours ? usable_cores() : 1),
                     [&](const std::string& lines) { output.text(lines); },
                     implementation_.timeout()};
    gate.run.seed = seed_.value_or(kDefaultSeed);

    std::optional<ReportFolder> folder;
    if (!report_.empty()) folder.emplace(report_, selection_.expected_files(), true);
    Json report{{"format", kReportFormat},
                {"version", kReportVersion},
                {"release", QUANTCHECK_VERSION},
                {"tier", selection_.tier()},
                {"seed", gate.run.seed}};
    ExitStatus status = ExitStatus::kFailed;
    try {
      status = source_ ? run_source(gate, report) : run_catalogue(gate, report);
    } catch (const RedBaseline& red) {
      output.text(red.what());
      report["mutation"] = to_json(KillMatrix(), {red.what()});
    }
    if (folder) folder->write(report);
    output.json(report);
    return status;
  }

 private:
  template <class T>
  std::vector<T> this_shard_of(const std::vector<T>& all) const {
    const RunShard shard = RunShard::parse(shard_);
    std::vector<T> part;
    for (Index i = shard.number - 1; i < std::ssize(all); i += shard.count) part.push_back(all[i]);
    return part;
  }

  void write_stryker(const Json& report) const {
    if (!report_.empty()) write_file(std::filesystem::path(report_) / kStrykerName, pretty(report));
  }

  std::vector<const BugRecord*> chosen_bugs(const std::vector<BugRecord>& catalogue,
                                            const GateOptions& gate) const {
    for (const std::string& id : ids_) require_name(id, ids_of(catalogue), "bug");
    std::vector<const BugRecord*> bugs;
    Index left_out = 0;
    for (const BugRecord& bug : catalogue) {
      if (!ids_.empty() && std::ranges::count(ids_, bug.id) == 0) continue;
      if (is_in_scope(bug, gate)) {
        bugs.push_back(&bug);
      } else if (ids_.empty()) {
        ++left_out;
      } else {
        throw InputError(bug.id + " names no test of the selected suites and tier");
      }
    }
    if (left_out > 0)
      gate.print(fmt::format("Left out, for another suite or a higher tier: {} bugs\n", left_out));
    return this_shard_of(bugs);
  }

  ExitStatus run_catalogue(GateOptions gate, Json& report) const {
    const ImplementationSpec spec = implementation_.applied_to({});
    if (!implementation_.has_own_bugs() && !spec.name.starts_with("builtin")) {
      throw InputError(fmt::format(
          "our known bugs are not in {}; give the records of its own with --bugs, or use --source",
          spec.name));
    }
    const std::string described = describe(Implementation(spec));
    gate.print(fmt::format("{}; {} tier, seed {}\n", described, selection_.tier(), gate.run.seed));
    const std::vector<BugRecord>& catalogue = implementation_.bugs();
    const std::vector<const BugRecord*> bugs = chosen_bugs(catalogue, gate);
    if (bugs.empty()) throw Unavailable("no bug is left to run");
    if (!ids_.empty()) gate.properties = tests_named_by(bugs, gate.properties);

    const KillMatrix matrix = run_known_bugs(bugs, spec, gate);
    std::vector<std::string> problems = problems_with_bugs(matrix, catalogue);
    // The suites are ours, and nobody else's records need cover them.
    if (!implementation_.has_own_bugs())
      std::ranges::copy(problems_with_tests(matrix, catalogue), std::back_inserter(problems));

    const Index killed = std::ranges::count_if(matrix.rows, &KillMatrix::Row::killed);
    gate.print(to_text(matrix) + "\n");
    for (const std::string& problem : problems) gate.print("FAILED: " + problem + "\n");
    gate.print(fmt::format("Killed {} of {} bugs\n", killed, bugs.size()));
    report.update({{"implementation", described}, {"killed", killed}});
    report.update(
        {{"survived", std::ssize(bugs) - killed}, {"mutation", to_json(matrix, problems)}});
    write_stryker(stryker_report(matrix));
    return problems.empty() ? ExitStatus::kHeld : ExitStatus::kFailed;
  }

  ExitStatus run_source(const GateOptions& gate, Json& report) const {
    const MutationPlan plan = source_options_.plan(implementation_);
    Campaign campaign = source_options_.campaign(plan, ids_, gate.run.seed);
    campaign.mutants = this_shard_of(campaign.mutants);
    if (campaign.mutants.empty()) throw Unavailable("there is nothing to mutate in those lines");
    gate.print(fmt::format("{} mutants, built under {}; {} tier, seed {}\n",
                           campaign.mutants.size(), campaign.work.string(), selection_.tier(),
                           gate.run.seed));

    const std::vector<JudgedMutant> judged = run_campaign(campaign, gate);
    gate.print(to_text(judged));
    report["implementation"] = plan.implementation.name;
    add_to_report(judged, report);
    write_stryker(stryker_report(judged));
    const Score score = score_of(judged);
    if (score.count(MutantResult::Status::kSurvived) > 0) return ExitStatus::kFailed;
    return score.count(MutantResult::Status::kNotCompiled) == std::ssize(judged)
               ? ExitStatus::kNothingRan
               : ExitStatus::kHeld;
  }

  ImplementationOptions implementation_;
  Selection selection_;
  SourceOptions source_options_;
  std::vector<std::string> ids_;
  std::optional<Index> seed_;
  std::string shard_ = "1/1";
  std::optional<Index> jobs_;
  std::string report_;
  bool source_ = false;
};

const RegisteredCommand kRegistered(make_command<MutateCommand>);

}  // namespace
}  // namespace qc

#include <algorithm>
#include <filesystem>
#include <iterator>

#include <fmt/core.h>

#include "references/base/lookup.hpp"
#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/report/finding_text.hpp"
#include "suites/harness/report/report_folder.hpp"
#include "suites/harness/run/jobs/job_count.hpp"
#include "suites/harness/run/run_shard.hpp"
#include "suites/harness/worker/installation.hpp"
#include "suites/tools/cli/command.hpp"
#include "suites/tools/mutation/kill_matrix.hpp"
#include "suites/tools/mutation/source/campaign.hpp"
#include "suites/tools/mutation/source/draw.hpp"
#include "suites/tools/mutation/source/score.hpp"
#include "suites/tools/mutation/source/working_tree.hpp"
#include "suites/tools/mutation/stryker.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

/// Fixed, so that shards agree, a run resumes, and a gate gives one answer for one tree.
constexpr Index kDefaultSeed = 1;

/// The options of `mutate --source` that say what to mutate, and how to build it.
class SourceOptions {
 public:
  void add_to(CLI::App& app);
  bool any_given() const;
  bool has_plan() const { return !plan_file_.empty(); }

  /// From --plan, from --file, or else that of our own kernels. These throw InputError.
  MutationPlan plan(const ImplementationOptions& implementation) const;
  Campaign campaign(const MutationPlan& plan, const std::vector<std::string>& ids,
                    Index seed) const;

 private:
  MutationPlan plan_of_files() const;

  std::string plan_file_;
  std::vector<std::string> files_;
  std::string build_;
  std::string since_;
  std::optional<Index> count_;
  std::string work_;
};

/// In the checkout that the current folder is in, or else in the one that this command was built
/// in.
fs::path own_plan_file() {
  for (fs::path folder : {fs::current_path(), fs::weakly_canonical(data_directory() / "bugs")}) {
    for (; folder.has_relative_path(); folder = folder.parent_path()) {
      if (fs::path file = folder / "golden" / "mutation-plan.json"; fs::exists(file)) return file;
    }
  }
  throw InputError("outside quantcheck's own checkout, --source needs --file or --plan");
}

void SourceOptions::add_to(CLI::App& app) {
  app.add_option("--file", files_, "A file, folder or glob to mutate. Default: our own kernels")
      ->type_name("PATH");
  app.add_option("--build", build_, "Builds --impl in a copy of the current folder")
      ->type_name("COMMAND");
  app.add_option("--plan", plan_file_, "The files, the build and the equivalent mutants, as JSON")
      ->type_name("FILE");
  app.add_option("--since", since_, "Only the lines that differ from this git revision")
      ->type_name("REV");
  app.add_option("--count", count_, "Only this many mutants, drawn by the seed. Default: all")
      ->type_name("N")
      ->check(count_up_to());
  app.add_option("--work", work_, "Where the copies are kept. Default: under ~/.cache/quantcheck")
      ->type_name("DIR");
}

bool SourceOptions::any_given() const {
  return !files_.empty() || count_ || !(build_ + plan_file_ + since_ + work_).empty();
}

MutationPlan SourceOptions::plan(const ImplementationOptions& implementation) const {
  if (has_plan() && !files_.empty()) throw InputError("give --plan or --file, not both");
  const bool names_implementation = implementation.applied_to({}).name != "builtin";
  if (!has_plan() && files_.empty() == names_implementation)
    throw InputError("--file and --impl need each other: the source, and what is built from it");

  MutationPlan chosen =
      !files_.empty() ? plan_of_files()
                      : load_mutation_plan(has_plan() ? fs::path(plan_file_) : own_plan_file());
  if (!build_.empty()) chosen.build = build_;
  chosen.implementation = implementation.applied_to(chosen.implementation);
  return chosen;
}

Campaign SourceOptions::campaign(const MutationPlan& plan, const std::vector<std::string>& ids,
                                 Index seed) const {
  const fs::path work = fs::weakly_canonical(
      fs::absolute(work_.empty() ? default_work_directory(plan.root) : fs::path(work_)));
  if (*plan.root.lexically_relative(work).begin() != "..")
    throw InputError(work, "holds the tree that is copied; give --work another folder");
  Campaign campaign{plan, files_of_tree(plan.root, work), {}, work};
  campaign.mutants = draw_mutants(plan, campaign.files, {ids, since_, count_, seed});
  for (const SourceMutant& mutant : campaign.mutants) {
    if (plan.build.empty() && mutant.file->language != Language::kPython)
      throw InputError(mutant.file->path, "must be compiled, so it needs --build");
  }
  return campaign;
}

MutationPlan SourceOptions::plan_of_files() const {
  MutationPlan chosen{.root = fs::current_path()};
  MutationPlan::Target& target = chosen.targets.emplace_back();
  target.checks.emplace_back();
  for (const std::string& file : files_)
    target.files.push_back((chosen.root / file).lexically_relative(chosen.root));
  return chosen;
}

class MutateCommand final : public Command {
 public:
  Help help() const override {
    return {"mutate",
            "Show that the tests catch every known bug, or mechanical changes to the source",
            {"mutate", "mutate --impl ./my_kernels.so --bugs ./bugs",
             "mutate --source --since origin/main",
             "mutate --source --file src --build ./build.sh --impl ./plugin.so --count 100"}};
  }

  void add_options(CLI::App& app) override {
    app.add_option("ID", ids_, "Only these bugs, or with --source, these mutants");
    implementation_.add_to(app);
    selection_.add_to(app);
    remove_options(app, {"--mutant", "--seed", "--checkpoint", "--shapes-from", "--save"});
    app.add_option("--seed", seed_, "Of the cases, and of --count. Default: 1")->type_name("N");
    app.add_option("--shard", shard_, "Take part I of N of the bugs or mutants, from 1")
        ->type_name("I/N");
    add_jobs_option(app, jobs_, "Mutants");
    app.add_option("--report", report_, "Write Stryker's JSON, and ours with JUnit XML and HTML")
        ->type_name("DIR");
    app.add_flag("--source", source_, "Mutate the source, in a copy of the tree");
    source_options_.add_to(app);
  }

  ExitStatus run(const Output& output) override {
    if (!source_ && source_options_.any_given())
      throw InputError("--plan, --file, --build, --since, --count and --work need --source");
    GateOptions gate{.properties = selection_.properties(),
                     .run = selection_.run_options(),
                     .print = [&](const std::string& lines) { output.text(lines); },
                     .mutant_timeout_seconds = implementation_.timeout()};
    gate.run.seed = seed_.value_or(kDefaultSeed);

    std::optional<ReportFolder> folder;
    if (!report_.empty()) folder.emplace(report_, selection_.expected_files(), true);
    Json report = marked_if_emulated({{"format", kReportFormat},
                                      {"version", kReportVersion},
                                      {"release", QUANTCHECK_VERSION},
                                      {"tier", selection_.tier()},
                                      {"seed", gate.run.seed}},
                                     implementation_.applied_to({}));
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
                                            const Declaration& declaration,
                                            const GateOptions& gate) const {
    for (const std::string& id : ids_) require_name(id, ids_of(catalogue), "bug");
    std::vector<const BugRecord*> bugs;
    Index left_out = 0;
    Index cannot_show = 0;
    for (const BugRecord& bug : catalogue) {
      if (!ids_.empty() && std::ranges::count(ids_, bug.id) == 0) continue;
      if (bug.as_seen_on(declaration).red.empty()) {
        if (!ids_.empty()) throw Unavailable(bug.id + " cannot show here, as its record says");
        cannot_show += is_in_scope(bug, gate) ? 1 : 0;
      } else if (is_in_scope(bug, gate)) {
        bugs.push_back(&bug);
      } else if (ids_.empty()) {
        ++left_out;
      } else {
        throw InputError(bug.id + " names no test of the selected suites and tier");
      }
    }
    if (left_out > 0)
      gate.print(fmt::format("Left out, for another suite or a higher tier: {} bugs\n", left_out));
    if (cannot_show > 0)
      gate.print(fmt::format("Left out, since they cannot show here: {} bugs\n", cannot_show));
    return this_shard_of(bugs);
  }

  ExitStatus run_catalogue(GateOptions gate, Json& report) const {
    const ImplementationSpec spec = selection_.implementation(implementation_);
    if (!implementation_.has_own_bugs() && !spec.name.starts_with("builtin")) {
      throw InputError(fmt::format(
          "our known bugs are not in {}; give the records of its own with --bugs, or use --source",
          spec.name));
    }
    const auto [described, declaration] = [&] {
      const JobCount jobs(jobs_, spec, gate.run);
      const Implementation started(spec);
      gate.jobs = jobs.settled(claims_gpu(started.declaration()));
      return std::pair(describe(started), started.declaration());
    }();
    gate.print(fmt::format("{}; {} tier, seed {}\n", described, selection_.tier(), gate.run.seed));
    std::vector<BugRecord> catalogue = implementation_.bugs();
    // One that cannot show here keeps its tests, which are of use elsewhere.
    for (BugRecord& bug : catalogue) {
      if (BugRecord seen = bug.as_seen_on(declaration); !seen.red.empty()) bug = std::move(seen);
    }
    const std::vector<const BugRecord*> bugs = chosen_bugs(catalogue, declaration, gate);
    if (bugs.empty()) throw Unavailable("no bug is left to run");
    if (!ids_.empty()) gate.properties = tests_named_by(bugs, gate.properties);

    // The suites are ours, and nobody else's records need cover them.
    const auto covering = implementation_.has_own_bugs() ? std::span<BugRecord>() : catalogue;
    const KillMatrix matrix = run_known_bugs(bugs, spec, gate, covering);
    // Some of our own bugs are in a loader or a gate, and launch nothing on any device.
    if (!spec.emulate.empty() && implementation_.has_own_bugs())
      matrix.interpreter.require_checked();
    std::vector<std::string> problems = problems_with_bugs(matrix, catalogue);
    if (!covering.empty())
      std::ranges::copy(problems_with_tests(matrix, covering), std::back_inserter(problems));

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

  ExitStatus run_source(GateOptions gate, Json& report) const {
    const MutationPlan plan = source_options_.plan(implementation_);
    // Each job builds a copy of the tree, and what another project's build needs is not known.
    const bool ours =
        !source_options_.has_plan() && implementation_.applied_to({}).name == "builtin";
    gate.jobs = ours ? JobCount(jobs_, {}, gate.run).settled(false) : jobs_.value_or(1);
    Campaign campaign = source_options_.campaign(plan, ids_, gate.run.seed);
    campaign.mutants = this_shard_of(campaign.mutants);
    if (campaign.mutants.empty()) throw Unavailable("there is nothing to mutate in those lines");
    const std::string& emulated = plan.implementation.emulate;
    gate.print(fmt::format("{} mutants, built under {}{}; {} tier, seed {}\n",
                           campaign.mutants.size(), campaign.work.string(),
                           emulated.empty() ? "" : ", and emulated as " + emulated,
                           selection_.tier(), gate.run.seed));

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

#include "suites/tools/mutation/source/campaign.hpp"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "generators/space/random.hpp"
#include "references/base/files.hpp"
#include "suites/tools/mutation/source/mutant_runner.hpp"
#include "suites/tools/mutation/source/score.hpp"
#include "suites/tools/mutation/source/tree_copy.hpp"
#include "suites/tools/mutation/source/working_tree.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

/// Of all that a result depends on.
std::string fingerprint(const Campaign& campaign, const GateOptions& options) {
  const MutationPlan& plan = campaign.plan;
  const ImplementationSpec& spec = plan.implementation;
  std::string facts = fmt::format(
      "{} {} {} {} {} {} {} {} {}", digest_of(contents_of("/proc/self/exe")), plan.build, spec.name,
      spec.options, spec.numerics, static_cast<int>(options.run.tier), options.run.seed,
      options.run.cases.value_or(0), options.run.expected.size());
  facts += spec.emulate + spec.wrap;
  for (const Property* property : options.properties) facts += property->id;
  for (const SourceMutant& mutant : campaign.mutants) facts += mutant.id;
  for (const MutationPlan::Target& target : plan.targets) {
    for (const MutationPlan::Check& check : target.checks)
      facts += fmt::format("{} {} {} {}", target.files, check.suites, check.options,
                           check.cases.value_or(0));
  }
  for (const std::string& file : campaign.files) {
    if (language_of(file) && !fs::is_symlink(plan.root / file))
      facts += digest_of(contents_of(plan.root / file));
  }
  return digest_of(facts);
}

std::string first_error(const std::string& printed) {
  const std::size_t start = std::min(printed.find("error"), printed.size());
  return printed.substr(start, printed.find('\n', start) - start);
}

MutantResult judge(const SourceMutant& mutant, const MutationPlan& plan, TreeCopy& copy,
                   MutantRunner& runner) {
  const ShellResult built = copy.build(mutant);
  if (!built.succeeded) return {MutantResult::Status::kNotCompiled, "", first_error(built.printed)};
  if (copy.outputs_are_unchanged())
    return {MutantResult::Status::kEquivalent, "", "it compiles to the same code"};
  return runner.judge(*plan.target_of(mutant.file->path), copy);
}

/// A mutant that is listed as equivalent runs like any other, so a wrong claim shows as a kill.
JudgedMutant with_excuse(const SourceMutant& mutant, MutantResult result,
                         const MutationPlan& plan) {
  if (result.status == MutantResult::Status::kSurvived && plan.equivalent.contains(mutant.id))
    result = {MutantResult::Status::kEquivalent, "", plan.equivalent.at(mutant.id)};
  return {mutant, result};
}

/// The copy stays locked while its cases run, or a campaign beside this one could mutate it.
MutantRunner run_original(const Campaign& campaign,
                          const std::set<const MutationPlan::Target*>& targets,
                          const GateOptions& options) {
  TreeCopy copy(campaign.plan, campaign.files, campaign.work);
  // In a job, so that the build ends with this process.
  const auto build = [&](Index) {
    copy.build_original();
    return Json();
  };
  in_jobs(1, 1, build, [](Index, const JsonView&) {});
  return {targets, copy.implementation(), options};
}

void judge_remaining(const Campaign& campaign, const GateOptions& options, Journal& journal) {
  const MutationPlan& plan = campaign.plan;
  std::vector<const SourceMutant*> remaining;
  std::set<const MutationPlan::Target*> targets;
  for (const SourceMutant& mutant : campaign.mutants) {
    if (journal.results().contains(mutant.id)) continue;
    remaining.push_back(&mutant);
    targets.insert(plan.target_of(mutant.file->path));
  }
  if (remaining.empty()) return;

  MutantRunner runner = run_original(campaign, targets, options);
  options.print(fmt::format("With no mutant, {} cases pass.\n\n", runner.green_cases()));

  std::optional<TreeCopy> copy_of_job;
  const auto judge_one = [&](Index task) {
    if (!copy_of_job) copy_of_job.emplace(plan, campaign.files, campaign.work).build_original();
    return judge(*remaining[task], plan, *copy_of_job, runner).to_json();
  };
  in_jobs(std::ssize(remaining), options.jobs, judge_one, [&](Index task, const JsonView& answer) {
    const MutantResult result = MutantResult::from_json(answer);
    journal.record(remaining[task]->id, result);
    options.print(fmt::format("{:>4}/{}  {}", journal.results().size(), campaign.mutants.size(),
                              to_line(with_excuse(*remaining[task], result, plan))));
  });
}

}  // namespace

std::vector<JudgedMutant> run_campaign(const Campaign& campaign, const GateOptions& options) {
  fs::create_directories(campaign.work);
  Journal journal(campaign.work / fmt::format("journal-{}.json", fingerprint(campaign, options)));
  if (!journal.results().empty())
    options.print(fmt::format("Resuming after {} of them.\n", journal.results().size()));
  judge_remaining(campaign, options, journal);

  std::vector<JudgedMutant> judged;
  judged.reserve(campaign.mutants.size());
  for (const SourceMutant& mutant : campaign.mutants)
    judged.push_back(with_excuse(mutant, journal.results().at(mutant.id), campaign.plan));
  journal.discard();
  return judged;
}

fs::path default_work_directory(const fs::path& root) {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  const fs::path base = cache != nullptr && *cache != '\0' ? fs::path(cache)
                        : home != nullptr                  ? fs::path(home) / ".cache"
                                                           : fs::temp_directory_path();
  return base / "quantcheck" /
         fmt::format("{}-{:.8}", root.filename().string(), digest_of(root.string()));
}

}  // namespace qc

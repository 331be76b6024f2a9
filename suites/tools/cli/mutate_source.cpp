#include "suites/tools/cli/mutate_source.hpp"

#include "suites/harness/worker/installation.hpp"
#include "suites/tools/mutation/source/draw.hpp"
#include "suites/tools/mutation/source/working_tree.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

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

}  // namespace

std::vector<Option> SourceOptions::options() {
  return {
      {"--file PATH", &files_, "A file, folder or glob to mutate. Default: our own kernels"},
      {"--build COMMAND", &build_, "Builds --impl in a copy of the current folder"},
      {"--plan FILE", &plan_file_, "The files, the build and the equivalent mutants, as JSON"},
      {"--since REV", &since_, "Only the lines that differ from this git revision"},
      {"--count N", &count_, "Only this many mutants, drawn by the seed. Default: all"},
      {"--work DIR", &work_, "Where the copies are kept. Default: under ~/.cache/quantcheck"},
  };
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
  campaign.mutants =
      draw_mutants(plan, campaign.files, {ids, since_, checked_count(count_, "--count"), seed});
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

}  // namespace qc

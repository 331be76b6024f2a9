#include "suites/tools/mutation/source/draw.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "generators/space/random.hpp"
#include "references/base/files.hpp"
#include "references/base/input_error.hpp"
#include "suites/tools/mutation/source/working_tree.hpp"

namespace qc {
namespace {

std::vector<SourceMutant> all_mutants(const MutationPlan& plan, std::vector<std::string> files) {
  std::erase_if(files, [&](const std::string& file) {
    return !language_of(file) || std::filesystem::is_symlink(plan.root / file);
  });
  for (const MutationPlan::Target& target : plan.targets) {
    for (const std::string& pattern : target.files) {
      const auto named = [&](const std::string& file) { return names_file(pattern, file); };
      if (std::ranges::any_of(files, named)) continue;
      throw InputError(fmt::format("'{}' names no C, C++, HIP, CUDA or Python file under {}",
                                   pattern, plan.root.string()));
    }
  }
  std::vector<SourceMutant> mutants;
  for (const std::string& file : files) {
    const MutationPlan::Target* target = plan.target_of(file);
    if (target == nullptr || target->checks.empty()) continue;
    const auto source = std::make_shared<const SourceFile>(
        SourceFile{file, *language_of(file), contents_of(plan.root / file)});
    std::ranges::move(mutants_of(source, plan.ignored_calls), std::back_inserter(mutants));
  }
  return mutants;
}

/// Each mutant's lot depends on the seed and its id alone, so an edit leaves most of a draw as it
/// is.
void keep_by_lot(std::vector<SourceMutant>& mutants, Index count, Index seed) {
  if (count >= std::ssize(mutants)) return;
  const auto lot = [&](const SourceMutant& mutant) {
    return digest_of(fmt::format("{} {}", seed, mutant.id));
  };
  std::vector<std::string> lots(mutants.size());
  std::ranges::transform(mutants, lots.begin(), lot);
  std::ranges::sort(lots);
  std::erase_if(mutants, [&](const SourceMutant& mutant) { return lot(mutant) >= lots[count]; });
}

}  // namespace

std::vector<SourceMutant> draw_mutants(const MutationPlan& plan,
                                       const std::vector<std::string>& files, const Draw& draw) {
  std::vector<SourceMutant> mutants = all_mutants(plan, files);
  for (const std::string& id : draw.ids) {
    if (std::ranges::count(mutants, id, &SourceMutant::id) == 0)
      throw InputError(fmt::format("there is no source mutant '{}'; has its line changed?", id));
  }
  if (!draw.ids.empty()) {
    std::erase_if(mutants, [&](const SourceMutant& mutant) {
      return std::ranges::count(draw.ids, mutant.id) == 0;
    });
  }
  if (!draw.since.empty()) {
    const ChangedLines changed(plan.root, draw.since);
    std::erase_if(mutants, [&](const SourceMutant& mutant) {
      const Index first = mutant.start().line;
      return !changed.touch(mutant.file->path, {first, mutant.end().line - first + 1});
    });
  }
  if (draw.count) keep_by_lot(mutants, *draw.count, draw.seed);
  return mutants;
}

}  // namespace qc

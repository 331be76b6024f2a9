#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "references/base/files.hpp"
#include "suites/harness/worker/process.hpp"
#include "suites/tools/mutation/source/mutant.hpp"
#include "suites/tools/mutation/source/plan.hpp"

namespace qc {

/// A copy of the plan's tree in which one mutant at a time is built. It is kept between runs, so
/// that its build stays incremental, and is locked while this object lives.
class TreeCopy {
 public:
  /// Takes the first copy under `work` that nobody holds. `plan` and `files` must outlive this.
  TreeCopy(const MutationPlan& plan, const std::vector<std::string>& files,
           const std::filesystem::path& work);

  /// Makes the copy the same as the tree, and builds it. Throws InputError if that build fails.
  void build_original();
  /// Undoes the mutant before it.
  ShellResult build(const SourceMutant& mutant);
  /// Whether the plan names outputs, and all are as they were without a mutant.
  bool outputs_are_unchanged() const;
  /// The plan's implementation, as it lies in this copy.
  ImplementationSpec implementation() const;

 private:
  void update() const;
  ShellResult run_build(const std::string& mutant_id) const;
  std::vector<std::string> outputs() const;

  const MutationPlan& plan_;
  const std::vector<std::string>& files_;
  std::filesystem::path root_;
  Descriptor lock_;
  std::vector<std::string> original_outputs_;
  std::shared_ptr<const SourceFile> mutated_;
};

}  // namespace qc

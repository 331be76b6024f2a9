#pragma once

#include <optional>
#include <string>
#include <vector>

#include "suites/tools/cli/command.hpp"
#include "suites/tools/mutation/source/campaign.hpp"

namespace qc {

/// The options of `mutate --source` that say what to mutate, and how to build it.
class SourceOptions {
 public:
  std::vector<Option> options();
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

}  // namespace qc

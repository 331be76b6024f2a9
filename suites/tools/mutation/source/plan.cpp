#include "suites/tools/mutation/source/plan.hpp"

#include <algorithm>

#include <fnmatch.h>

#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/report/stored_format.hpp"

namespace qc {
namespace {

MutationPlan::Target target_from(const JsonView& entry) {
  require_members(entry, {"files", "checks"});
  MutationPlan::Target target{entry["files"].texts()};
  if (target.files.empty()) entry["files"].reject("names no file");
  if (!entry["checks"].present()) target.checks.emplace_back();
  for (const JsonView& check : entry["checks"].items()) {
    require_members(check, {"suites", "set", "cases"});
    for (const std::string& name : check["suites"].texts())
      blaming(check["suites"], [&] { require_suite_or_property(name); });
    target.checks.push_back({check["suites"].texts(), settings_of(check["set"])});
    if (check["cases"].present())
      target.checks.back().cases = check["cases"].integer_in(1, 1 << 20);
  }
  return target;
}

}  // namespace

const MutationPlan::Target* MutationPlan::target_of(const std::string& file) const {
  const auto found = std::ranges::find_if(targets, [&](const Target& target) {
    return std::ranges::any_of(
        target.files, [&](const std::string& pattern) { return names_file(pattern, file); });
  });
  return found == targets.end() ? nullptr : &*found;
}

MutationPlan load_mutation_plan(const std::filesystem::path& file) {
  const JsonView document = JsonView::read(file);
  require_format(document, "quantcheck-mutation-plan", 1);
  require_members(document, {"format", "version", "root", "build", "impl", "targets", "outputs",
                             "ignore_calls", "equivalent"});
  MutationPlan plan;
  plan.root = std::filesystem::canonical(file).parent_path() / document["root"].text_or(".");
  if (!std::filesystem::is_directory(plan.root)) document["root"].reject("is not a folder");
  plan.root = std::filesystem::canonical(plan.root);
  plan.build = document["build"].text_or("");
  plan.implementation.name = document["impl"].text();
  plan.outputs = document["outputs"].texts();
  plan.ignored_calls = document["ignore_calls"].texts();
  for (const JsonView& entry : document["targets"].items())
    plan.targets.push_back(target_from(entry));
  if (plan.targets.empty()) document["targets"].reject("names no file");
  for (const JsonView& entry : document["equivalent"].items()) {
    require_members(entry, {"id", "file", "reason"});
    if (entry["reason"].text().empty()) entry["reason"].reject("is empty");
    plan.equivalent[entry["id"].text()] = entry["reason"].text();
  }
  return plan;
}

bool names_file(const std::string& pattern, const std::string& path) {
  std::string glob = std::filesystem::path(pattern).lexically_normal();
  if (glob.ends_with('/')) glob.pop_back();
  return glob == "." || glob == path || ::fnmatch(glob.c_str(), path.c_str(), FNM_LEADING_DIR) == 0;
}

}  // namespace qc

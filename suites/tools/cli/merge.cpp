#include "suites/harness/report/merge.hpp"

#include <filesystem>

#include "references/base/json.hpp"
#include "suites/harness/report/run_text.hpp"
#include "suites/tools/cli/summary.hpp"

namespace qc {
namespace {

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

  std::vector<Option> options() override {
    return joined({{{"REPORT", &paths_, "Each shard's --report folder, or its JSON", true}},
                   summary_.options()});
  }

  ExitStatus run(const Output& output) override {
    std::vector<std::filesystem::path> files;
    files.reserve(paths_.size());
    for (const std::string& path : paths_) files.push_back(report_of_run(path));
    const RunReport report = merge_shards(files);
    summary_.prepare(files);

    output.text(heading_of(report));
    for (const PropertyResult& result : report.properties) output.text(to_text(result));
    return summary_.deliver(report, output);
  }

 private:
  std::vector<std::string> paths_;
  Summary summary_;
};

const RegisteredCommand kRegistered(make_command<MergeCommand>);

}  // namespace
}  // namespace qc

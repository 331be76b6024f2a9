#include "suites/harness/reports/merge.hpp"

#include <filesystem>

#include "suites/cli/conclusion.hpp"
#include "suites/harness/reports/run_text.hpp"

namespace qc {
namespace {

class MergeCommand final : public Command {
 public:
  Help help() const override {
    return {"merge",
            "Join the reports of a run's shards into one verdict",
            {"merge shard-1 shard-2 shard-3", "merge shards/* --report merged"}};
  }

  std::vector<Option> options() override {
    return joined({{{"REPORT", &paths_, "Each shard's --report folder, or its JSON", true}},
                   conclusion_.options()});
  }

  ExitStatus run(const Output& output) override {
    std::vector<std::filesystem::path> files;
    files.reserve(paths_.size());
    for (const std::filesystem::path path : paths_)
      files.push_back(std::filesystem::is_directory(path) ? path / kReportJsonName : path);
    const RunReport report = merge_shards(files);
    conclusion_.prepare();

    output.text(heading_of(report));
    for (const PropertyResult& result : report.properties) output.text(to_text(result));
    return conclusion_.deliver(report, output);
  }

 private:
  std::vector<std::string> paths_;
  Conclusion conclusion_;
};

const RegisteredCommand kRegistered(make_command<MergeCommand>);

}  // namespace
}  // namespace qc

#include "suites/tools/export/export.hpp"

#include <fmt/core.h>

#include "suites/harness/report/finding_text.hpp"
#include "suites/harness/worker/interruption.hpp"
#include "suites/tools/cli/saved_case.hpp"

namespace qc {
namespace {

class ExportCommand final : public Command {
 public:
  Help help() const override {
    return {"export",
            "Write a saved case as a test and a bug report that need no quantcheck",
            {"export case.json --out regression",
             "export case.json --impl ./fixed.so --out regression"}};
  }

  void add_options(CLI::App& app) override {
    case_.add_to(app);
    app.add_option("--out", folder_, "The folder to add the files to")
        ->type_name("DIR")
        ->required();
    case_.add_trigger_flag(app);
  }

  ExitStatus run(const Output& output) override {
    case_.load("export", " --out " + shell_word(folder_));
    catch_interruptions();
    Implementation implementation(case_.spec());
    output.text(describe(implementation) + "\n\n");

    const CaseResult result = case_.run(implementation);
    if (result.skipped_because)
      throw Unavailable("the case is skipped: " + *result.skipped_because);
    std::optional<Finding> finding;
    if (result.failure) {
      if (result.failure->kind == FailureKind::kWeakCase)
        throw InputError(case_.file(), fmt::format("makes no test: {}", result.failure->what()));
      finding = case_.finding_of(*result.failure, implementation);
      output.text(to_text(*finding) + "\n");
    }

    const ExportedTest exported =
        export_test(case_.property(), case_.params(), implementation, finding, folder_);
    Json document{{"status", finding ? "failed" : "passed"},
                  {"test", exported.test.string()},
                  {"report", exported.report.string()},
                  {"command", exported.command},
                  {"files", exported.files}};
    output.text(fmt::format("Wrote a test that {} on this implementation.\n",
                            finding ? "fails" : "passes") +
                field("run", exported.command));
    if (!exported.googletest.empty()) {
      output.text(field("or", exported.googletest.string() + ", with GoogleTest"));
      document["googletest"] = exported.googletest.string();
    }
    output.text(field("report", exported.report.string()));
    if (finding) document["failure"] = to_json(*finding);
    output.json(document);
    return ExitStatus::kHeld;
  }

 private:
  CaseOptions case_;
  std::string folder_;
};

const RegisteredCommand kRegistered(make_command<ExportCommand>);

}  // namespace
}  // namespace qc

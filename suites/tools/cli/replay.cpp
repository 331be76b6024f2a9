#include <fmt/core.h>

#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/report/case_file.hpp"
#include "suites/harness/report/finding_text.hpp"
#include "suites/harness/worker/interruption.hpp"
#include "suites/harness/worker/launchers.hpp"
#include "suites/tools/cli/command.hpp"

namespace qc {
namespace {

class ReplayCommand final : public Command {
 public:
  Help help() const override {
    return {"replay",
            "Run a saved case again",
            {"replay case.json", "replay case.json --impl ./fixed.so"}};
  }

  void add_options(CLI::App& app) override {
    app.add_option("CASE", file_, "A file that `run` saved")->required();
    implementation_.add_to(app);
  }

  ExitStatus run(const Output& output) override {
    const SavedCase saved = load_case(file_);
    const Property& property = in_file(
        [&]() -> const Property& { return property_of_case(saved.property, saved.params); });
    const std::string description = to_string(saved.params);
    if (!implementation_.has_name() && !is_bundled(saved.implementation.name)) {
      throw InputError(file_,
                       "names code to load, and a saved case is only data. If you trust that code, "
                       "run:\n  " +
                           replay_command(file_, saved.implementation));
    }
    catch_interruptions();
    Implementation implementation(implementation_.applied_to(saved.implementation));
    output.text(describe(implementation) + "\n\n");

    const CaseResult result =
        in_file([&] { return run_case(property, saved.params, implementation); });
    if (result.failure) {
      const Finding finding = investigate(property, saved.params, *result.failure, implementation);
      output.text(to_text(finding));
      output.json(merged(to_json(finding), {{"status", "failed"}}));
      return ExitStatus::kFailed;
    }
    const std::optional<std::string> unjudged =
        result.evidence.declined ? "refused, outside the declaration: " + description
                                 : result.skipped_because;
    const std::string status = unjudged ? "skipped" : "passed";
    output.text(
        fmt::format("{} {}: {}\n", status, property.id, printable(unjudged.value_or(description))));
    output.json(Json{{"property", property.id}, {"case", description}, {"status", status}});
    return unjudged ? ExitStatus::kNothingRan : ExitStatus::kHeld;
  }

 private:
  /// Adds the file's name to an error in its parameters.
  template <class Step>
  std::invoke_result_t<Step> in_file(const Step& step) const {
    try {
      return step();
    } catch (const InputError& error) {
      throw InputError(file_, error.what());
    }
  }

  ImplementationOptions implementation_;
  std::string file_;
};

const RegisteredCommand kRegistered(make_command<ReplayCommand>);

}  // namespace
}  // namespace qc

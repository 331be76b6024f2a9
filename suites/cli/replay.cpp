#include <fmt/core.h>

#include "suites/catalogue.hpp"
#include "suites/cli/command.hpp"
#include "suites/harness/case_file.hpp"
#include "suites/harness/interruption.hpp"
#include "suites/harness/report.hpp"

namespace qc {
namespace {

class ReplayCommand final : public Command {
 public:
  Help help() const override {
    return {"replay",
            "Run a saved case again, on the implementation that failed it or on another",
            {"replay case.json", "replay case.json --impl ./fixed.so"}};
  }

  std::vector<Option> options() override {
    return joined({{{"CASE", &file_, "A file that `run` saved", true}}, implementation_.options()});
  }

  ExitStatus run(const Output& output) override {
    const SavedCase saved = load_case(file_);
    const Property& property =
        in_file([&]() -> const Property& { return property_named(saved.property); });
    const std::string description = in_file([&] { return property.describe(saved.params); });
    catch_interruptions();
    Implementation implementation(implementation_.applied_to(saved.implementation));
    output.text(describe(implementation) + "\n\n");

    const CaseResult result =
        in_file([&] { return run_case(property, saved.params, implementation); });
    if (result.failure) {
      const Finding finding = investigate(property, saved.params, *result.failure,
                                          suite_of(property.id).properties, implementation);
      output.text(to_text(finding));
      output.json(to_json(finding).set("status", "failed"));
      return ExitStatus::kFailed;
    }
    const std::string status = result.skipped_because ? "skipped" : "passed";
    output.text(fmt::format("{} {}: {}\n", status, property.id,
                            printable(result.skipped_because.value_or(description))));
    output.json(
        JsonValue::object({{"property", property.id}, {"case", description}, {"status", status}}));
    return result.skipped_because ? ExitStatus::kNothingRan : ExitStatus::kHeld;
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

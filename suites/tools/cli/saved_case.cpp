#include "suites/tools/cli/saved_case.hpp"

#include <fmt/core.h>

#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/report/printable.hpp"
#include "suites/harness/worker/launchers.hpp"

namespace qc {
namespace {

/// The case is all that the command has to do.
constexpr std::chrono::seconds kTriggerBudget{300};

/// Adds the file's name to an error in its parameters.
template <class Step>
std::invoke_result_t<Step> blaming_file(const std::string& file, const Step& step) {
  try {
    return step();
  } catch (const InputError& error) {
    throw InputError(file, error.what());
  }
}

}  // namespace

void CaseOptions::add_to(CLI::App& app) {
  app.add_option("CASE", file_, "A file that `run` saved")->required();
  implementation_.add_to(app);
}

void CaseOptions::add_trigger_flag(CLI::App& app) {
  app.add_flag("--no-trigger", no_trigger_, "Do not vary the case to see what matters");
}

void CaseOptions::load(const std::string& command, const std::string& arguments) {
  saved_ = load_case(file_);
  property_ =
      blaming_file(file_, [&] { return &property_of_case(saved_.property, saved_.params); });
  if (!implementation_.has_name() && !is_bundled(spec().name)) {
    throw InputError(file_,
                     fmt::format("names code to load, and a saved case is only data. If you "
                                 "trust that code, run:\n  quantcheck {} {}{}{}",
                                 command, shell_word(file_), options_for(spec()), arguments));
  }
  saved_.implementation = implementation_.applied_to(saved_.implementation);
}

CaseResult CaseOptions::run(Implementation& implementation, const TrialOptions& options) const {
  return blaming_file(file_,
                      [&] { return run_case(property(), params(), implementation, options); });
}

Finding CaseOptions::finding_of(const Failure& failure, Implementation& implementation) const {
  return investigate(property(), params(), failure, implementation,
                     no_trigger_ ? std::chrono::seconds(0) : kTriggerBudget);
}

}  // namespace qc

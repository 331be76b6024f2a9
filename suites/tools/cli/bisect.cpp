#include <filesystem>
#include <fstream>

#include <fmt/core.h>

#include "suites/harness/report/finding_text.hpp"
#include "suites/harness/worker/interruption.hpp"
#include "suites/tools/bisect/bisection.hpp"
#include "suites/tools/cli/saved_case.hpp"

namespace qc {
namespace {

constexpr const char* kStepOption = "--step-in";

/// This process's command, with the option that makes it one step. Its value is still to come.
std::string step_command() {
  std::ifstream arguments("/proc/self/cmdline");
  Words words;
  for (std::string word; std::getline(arguments, word, '\0');) words.push_back(shell_word(word));
  std::string command = shell_word(std::filesystem::read_symlink("/proc/self/exe").string());
  for (const std::string& word : std::span(words).subspan(1)) command += " " + word;
  return command + " " + kStepOption;
}

std::string line_for(const CommitVerdict& verdict) {
  return printable(fmt::format("{} {}", verdict.commit.substr(0, 12), verdict.subject));
}

class BisectCommand final : public Command {
 public:
  Help help() const override {
    return {"bisect",
            "Find the commit that broke a saved case, or that fixed it",
            {"bisect case.json --impl aiter@./aiter --good v0.1.4 --bad main",
             "bisect case.json --impl build/kernels.so@. --good HEAD~64 --bad HEAD --build make"}};
  }

  void add_options(CLI::App& app) override {
    case_.add_to(app);
    app.get_option("--impl")
        ->description("A name or a file as for `run`, and the git checkout that it comes from")
        ->type_name("IMPL@CHECKOUT")
        ->required();
    app.add_option("--good", good_, "A commit at which the case passes")
        ->type_name("REV")
        ->required();
    app.add_option("--bad", bad_, "One at which it fails. If that is the earlier, the fix is found")
        ->type_name("REV")
        ->required();
    app.add_option("--build", build_,
                   "A shell command to run at each commit, in a copy of CHECKOUT")
        ->type_name("COMMAND");
    app.add_option(kStepOption, step_folder_)->group("");
  }

  ExitStatus run(const Output& output) override {
    case_.load("bisect");
    const TrackedImplementation tracked(case_.spec().name);
    catch_interruptions();
    if (!step_folder_.empty()) {
      return static_cast<ExitStatus>(
          take_step(step_folder_, tracked, build_, case_.spec(),
                    [&](Implementation& implementation) { return case_.run(implementation); }));
    }

    const Bisection found =
        bisect(tracked, good_, bad_, step_command(), [&](const CommitVerdict& step) {
          output.text(fmt::format("{:<8}{}\n", kOutcomeNames(step.outcome), line_for(step)));
          if (step.outcome == CommitVerdict::Outcome::kSkipped) output.text(field("", step.reason));
        });
    const char* verb = found.seeks_fix ? "passes" : "fails";
    const bool is_sure = found.candidates.size() == 1;
    output.text(
        is_sure ? fmt::format("\nThe first commit that {} is:\n", verb)
                : fmt::format("\nSkipped commits hide the first that {}. It is one of:\n", verb));
    Json document{{"commit", is_sure ? Json(found.candidates.front().commit) : Json()},
                  {"change", found.seeks_fix ? "fixed" : "broken"},
                  {"candidates", Json::array()},
                  {"steps", Json::array()}};
    for (const CommitVerdict& candidate : found.candidates) {
      output.text(printable(fmt::format("{} {}\n", candidate.commit, candidate.subject)));
      document["candidates"].push_back(candidate.commit);
    }
    for (const CommitVerdict& step : found.steps) document["steps"].push_back(to_json(step));
    output.json(document);
    return is_sure ? ExitStatus::kHeld : ExitStatus::kNothingRan;
  }

 private:
  CaseOptions case_;
  std::string good_;
  std::string bad_;
  std::string build_;
  std::string step_folder_;
};

const RegisteredCommand kRegistered(make_command<BisectCommand>);

}  // namespace
}  // namespace qc

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include <fmt/core.h>
#include <unistd.h>

#include "references/formats/safetensors.hpp"
#include "suites/harness/report/finding_text.hpp"
#include "suites/harness/run/jobs/job_count.hpp"
#include "suites/harness/worker/emulation.hpp"
#include "suites/harness/worker/interruption.hpp"
#include "suites/tools/cli/saved_case.hpp"

namespace qc {
namespace {

/// Makes a new folder for the case's files, and says where.
Debugging start_debugging(const Output& output) {
  std::string folder = std::filesystem::temp_directory_path() / "quantcheck-debug-XXXXXX";
  if (::mkdtemp(folder.data()) == nullptr) throw InputError(folder, "cannot be created");
  const int terminal = output.is_json() ? STDERR_FILENO : STDOUT_FILENO;
  ::dprintf(terminal, "The case's files are kept in %s\n", printable(folder).c_str());
  return {folder, terminal};
}

/// Writes each call's inputs before it is made, so that they are there at a breakpoint.
Interceptor keeping_inputs(const std::filesystem::path& folder) {
  return {.adjust = [folder, calls = 0](const Call& call) mutable {
    TensorMap inputs;
    for (const Call::Argument& argument : call.arguments) {
      if (argument.contents) inputs.emplace(argument.name, *argument.contents);
    }
    ++calls;
    if (inputs.empty()) return;
    write_safetensors(folder / fmt::format("call-{}-{}.safetensors", calls, call.operation),
                      inputs);
  }};
}

/// Why a case that did not fail is no pass, if it is none.
std::optional<std::string> reason_unjudged(const CaseResult& result, const ImplementationSpec& spec,
                                           const std::string& description) {
  if (result.evidence.declined) return "refused, outside the declaration: " + description;
  if (result.skipped_because || spec.emulate.empty()) return result.skipped_because;
  const Words complaints = InterpreterUse{result.evidence.instructions}.complaints();
  if (complaints.empty()) return std::nullopt;
  return complaints.front() + ". To run it as it is, give --emulate none";
}

class ReplayCommand final : public Command {
 public:
  Help help() const override {
    return {"replay",
            "Run a saved case again",
            {"replay case.json", "replay case.json --impl ./fixed.so",
             "replay case.json --impl ./fixed.so --debug"}};
  }

  void add_options(CLI::App& app) override {
    case_.add_to(app);
    case_.add_trigger_flag(app);
    app.add_flag(
           "--debug", debug_,
           "Run it once, with no time-out and the worker on this terminal, and keep its files")
        ->excludes("--timeout");
  }

  ExitStatus run(const Output& output) override {
    case_.load("replay");
    const Property& property = case_.property();
    const std::string description = to_string(case_.params());
    ImplementationSpec spec = case_.spec();
    if (property.input == Input::kGenerated) limit_worker_threads();
    TrialOptions options;
    if (debug_) {
      spec.debugging = start_debugging(output);
      options = {.interceptor = keeping_inputs(spec.debugging->folder)};
    }
    catch_interruptions();
    // Ctrl-C at a debugger's prompt is for the debugger, and reaches this process too.
    if (debug_ && !spec.wrap.empty()) std::signal(SIGINT, [](int /*signal*/) {});
    Implementation implementation(spec);
    output.text(describe(implementation) + "\n\n");

    const CaseResult result = case_.run(implementation, options);
    Json facts = marked_if_emulated(Json::object(), spec);
    if (debug_) facts["files"] = spec.debugging->folder.string();
    if (!spec.emulate.empty()) facts["instructions"] = result.evidence.instructions;
    if (result.failure) {
      // An investigation runs the case again, and would stop at each breakpoint again.
      const Finding finding =
          debug_ ? Finding{property.id, case_.params(), description, *result.failure}
                 : case_.finding_of(*result.failure, implementation);
      output.text(to_text(finding));
      facts["status"] = "failed";
      output.json(merged(to_json(finding), facts));
      return ExitStatus::kFailed;
    }
    const std::optional<std::string> unjudged = reason_unjudged(result, spec, description);
    const std::string status = unjudged ? "skipped" : "passed";
    output.text(
        fmt::format("{} {}: {}\n", status, property.id, printable(unjudged.value_or(description))));
    if (!unjudged && !spec.emulate.empty())
      output.text(printable(summary_of(result.evidence.instructions)));
    if (unjudged) facts["reason"] = *unjudged;
    output.json(
        merged(facts, {{"property", property.id}, {"case", description}, {"status", status}}));
    return unjudged ? ExitStatus::kNothingRan : ExitStatus::kHeld;
  }

 private:
  CaseOptions case_;
  bool debug_ = false;
};

const RegisteredCommand kRegistered(make_command<ReplayCommand>);

}  // namespace
}  // namespace qc

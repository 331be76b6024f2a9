#include <algorithm>
#include <cstdio>
#include <exception>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <malloc.h>

#include "references/base/lookup.hpp"
#include "suites/harness/report/printable.hpp"
#include "suites/harness/worker/interruption.hpp"
#include "suites/tools/cli/command.hpp"

namespace qc {
namespace {

/// What an unset variable leaves of a value: nothing, or unquoted, the option that follows.
std::string complaint_about(const std::string& value) {
  if (value.find_first_not_of(" \t\r\n") == std::string::npos) return "its value is empty";
  return value.starts_with("--") ? "it has no value before " + value : "";
}

std::string as_footer(const std::vector<std::string>& examples) {
  std::string footer = "Examples:";
  for (const std::string& example : examples) footer += "\n  quantcheck " + example;
  return footer;
}

void add_command(CLI::App& app, Command& command, bool& as_json) {
  const Command::Help help = command.help();
  CLI::App* subcommand = app.add_subcommand(help.name, help.summary);
  command.add_options(*subcommand);
  for (CLI::Option* option : subcommand->get_options()) {
    if (option->get_items_expected_max() == 0) continue;
    // Unlike a check, a transform comes before the option's own validators.
    option->transform(CLI::Validator(complaint_about, ""));
    // Or a repeatable option would swallow a positional argument after it.
    if (option->nonpositional()) option->allow_extra_args(false);
    if (option->get_positional()) option->type_name("");
  }
  subcommand->add_flag("--json", as_json, "Print one JSON value, and nothing else");
  subcommand->footer(as_footer(help.examples));
}

/// After a failed parse, throws InputError if the cause was a mistyped command or option.
void require_known_words(const CLI::App& app) {
  std::vector<std::string> known;
  const std::vector<std::string> unused = app.remaining(true);
  if (app.get_subcommands().empty()) {
    for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
    if (!unused.empty()) require_name(unused.front(), known, "command");
    return;
  }
  const CLI::App& command = *app.get_subcommands().front();
  for (const CLI::Option* option : command.get_options()) {
    if (option->nonpositional()) known.push_back(option->get_name());
  }
  for (const std::string& word : unused) {
    if (word.starts_with("--") && word != "--")
      require_name(word.substr(0, word.find('=')), known, "option");
  }
}

ExitStatus stop(ExitStatus status, const char* cause, bool as_json) {
  std::fprintf(stderr, "quantcheck: %s\n", printable(cause).c_str());
  Output(as_json).json(Json{{"error", cause}});
  return status;
}

ExitStatus dispatch(int argc, char** argv, bool& as_json) {
  CLI::App app("Checks quantized inference code, from the checkpoint to the last reduction.",
               "quantcheck");
  app.set_version_flag("--version", "quantcheck " QUANTCHECK_VERSION);
  app.require_subcommand(0, 1);
  app.footer(
      as_footer({"init", "run --impl ./my_kernels.so", "audit ./model --tp 8", "run --help"}));
  std::map<std::string, std::unique_ptr<Command>> commands;
  for (const auto make : RegisteredCommand::all()) commands[make()->help().name] = make();
  for (const auto& [name, command] : commands) add_command(app, *command, as_json);

  // CLI11 would give "--name=" the next word as its value.
  for (const std::string_view word : std::span(argv, argc)) {
    if (word.starts_with("--") && word.find('=') == word.size() - 1)
      throw InputError(std::string(word.substr(0, word.size() - 1)) + ": its value is empty");
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return ExitStatus::kHeld;
  } catch (const CLI::ParseError&) {
    require_known_words(app);
    throw;
  }
  if (app.get_subcommands().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return ExitStatus::kUnusable;
  }
  return commands.at(app.get_subcommands().front()->get_name())->run(Output(as_json));
}

ExitStatus status_of(int argc, char** argv) {
  // Known before parsing, so that an error in the arguments is JSON too.
  bool as_json = std::count(argv, argv + argc, std::string_view("--json")) != 0;
  try {
    return dispatch(argc, argv, as_json);
  } catch (const Unavailable& unavailable) {
    return stop(ExitStatus::kNothingRan, unavailable.what(), as_json);
  } catch (const std::exception& error) {
    return stop(ExitStatus::kUnusable, error.what(), as_json);
  }
}

}  // namespace
}  // namespace qc

int main(int argc, char** argv) try {
  // Left alone, glibc gives a reference's memory back after each expert, and faults it in again.
  constexpr int kLargestKeptBlock = 32 << 20;
  ::mallopt(M_MMAP_THRESHOLD, kLargestKeptBlock);
  ::mallopt(M_TRIM_THRESHOLD, 2 * kLargestKeptBlock);
  const qc::ExitStatus status = qc::status_of(argc, argv);
  qc::pass_on_interruption();
  return static_cast<int>(status);
} catch (const std::exception&) {
  // Printing the error as JSON failed. It is on standard error already.
  return static_cast<int>(qc::ExitStatus::kUnusable);
}

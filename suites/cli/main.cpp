#include <cstdio>
#include <exception>
#include <map>

#include <CLI/CLI.hpp>

#include "suites/cli/command.hpp"
#include "suites/harness/interruption.hpp"
#include "suites/harness/report.hpp"

namespace qc {
namespace {

void add_option(CLI::App& app, const Option& option) {
  const std::size_t space = option.usage.find(' ');
  const std::string name = option.usage.substr(0, space);
  const auto add = [&]<class T>(T* target) {
    if constexpr (std::is_same_v<T, bool>) {
      app.add_flag(name, *target, option.help);
    } else {
      CLI::Option* added = app.add_option(name, *target, option.help)->required(option.required);
      added->type_name(space == std::string::npos ? "" : option.usage.substr(space + 1));
      // Or a repeatable option would swallow a positional argument after it.
      if (name.starts_with("--")) added->allow_extra_args(false);
    }
  };
  std::visit(add, option.target);
}

void add_command(CLI::App& app, Command& command, bool& as_json) {
  const Command::Help help = command.help();
  CLI::App* subcommand = app.add_subcommand(help.name, help.summary);
  for (const Option& option : command.options()) add_option(*subcommand, option);
  subcommand->add_flag("--json", as_json, "Print one JSON value, and nothing else");
  std::string footer = "Examples:";
  for (const std::string& example : help.examples) footer += "\n  quantcheck " + example;
  subcommand->footer(footer);
}

ExitStatus stop(ExitStatus status, const char* cause, bool as_json) {
  std::fprintf(stderr, "quantcheck: %s\n", printable(cause).c_str());
  Output(as_json).json(JsonValue::object({{"error", cause}}));
  return status;
}

ExitStatus dispatch(int argc, char** argv, bool& as_json) {
  CLI::App app("Checks quantized inference code, from the checkpoint to the last reduction.",
               "quantcheck");
  app.set_version_flag("--version", "quantcheck " QUANTCHECK_VERSION);
  app.require_subcommand(0, 1);
  std::map<std::string, std::unique_ptr<Command>> commands;
  for (const auto make : RegisteredCommand::all()) commands[make()->help().name] = make();
  for (const auto& [name, command] : commands) add_command(app, *command, as_json);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return ExitStatus::kHeld;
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

int main(int argc, char** argv) {
  const qc::ExitStatus status = qc::status_of(argc, argv);
  qc::pass_on_interruption();
  return static_cast<int>(status);
}

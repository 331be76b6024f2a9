#include "suites/harness/report/case_file.hpp"

#include <fmt/core.h>

#include "generators/space/random.hpp"
#include "references/base/files.hpp"
#include "suites/harness/report/printable.hpp"
#include "suites/harness/report/results_json.hpp"
#include "suites/harness/report/stored_format.hpp"
#include "suites/harness/worker/emulation.hpp"

namespace qc {
namespace {

constexpr const char* kFormat = "quantcheck-case";
constexpr Index kVersion = 1;

Json to_json(const ImplementationSpec& spec) {
  Json object{
      {"name", spec.name},
      {"mutants", spec.mutants},
      {"options", spec.options},
      {"numerics", spec.numerics},
      {"timeout_seconds", spec.timeout_seconds},
  };
  if (spec.sanitize) object["sanitize"] = true;
  if (!spec.emulate.empty()) object["emulate"] = spec.emulate;
  return object;
}

ImplementationSpec spec_from(const JsonView& object) {
  require_members(
      object, {"name", "mutants", "options", "numerics", "timeout_seconds", "sanitize", "emulate"});
  ImplementationSpec spec;
  spec.name = object["name"].text_or(spec.name);
  spec.mutants = object["mutants"].texts();
  spec.options = settings_of(object["options"]);
  spec.numerics = object["numerics"].text_or("");
  if (object["timeout_seconds"].present()) spec.timeout_seconds = object["timeout_seconds"].real();
  spec.sanitize = object["sanitize"].boolean_or(false);
  if (const JsonView emulate = object["emulate"]; emulate.present()) {
    spec.emulate = emulate.text();
    blaming(emulate,
            [&] { require_name(spec.emulate, interpreter_architectures(), "architecture"); });
  }
  return spec;
}

}  // namespace

std::filesystem::path save_case(const std::filesystem::path& directory, const Finding& finding,
                                const ImplementationSpec& implementation) {
  const std::string text = pretty(Json{
      {"format", kFormat},
      {"version", kVersion},
      {"property", finding.property},
      {"description", finding.description},
      {"params", finding.params.to_json()},
      {"implementation", to_json(implementation)},
      {"failure", to_json(finding.failure)},
  });
  std::filesystem::create_directories(directory);
  // A case may be edited where it lies, and must then not be written over.
  for (Random names = Random(0).fork(text);;) {
    std::filesystem::path file =
        directory / fmt::format("{}-{:08x}.json", finding.property, names.bits() >> 32);
    if (holds(file, text)) return file;
    if (is_taken(file)) continue;
    write_file(file, text);
    return file;
  }
}

SavedCase load_case(const std::filesystem::path& file) {
  const JsonView document = JsonView::read(file);
  require_format(document, kFormat, kVersion);
  require_members(document, {"format", "version", "property", "description", "params",
                             "implementation", "failure"});
  require_members(document["failure"], {"kind", "operation", "message"});
  return {document["property"].text(), Params::from_json(document["params"]),
          spec_from(document["implementation"])};
}

std::string replay_command(const std::filesystem::path& file, const ImplementationSpec& spec) {
  return "quantcheck replay " + shell_word(file.string()) + options_for(spec);
}

std::string options_for(const ImplementationSpec& spec) {
  std::string command;
  const auto add = [&](const char* option, const std::string& value) {
    command += fmt::format(" {} {}", option, shell_word(value));
  };
  add("--impl", spec.name);
  for (const std::string& mutant : spec.mutants) add("--mutant", mutant);
  for (const auto& [name, value] : spec.options) add("--set", fmt::format("{}={}", name, value));
  if (!spec.numerics.empty()) add("--numerics", spec.numerics);
  if (!spec.emulate.empty()) add("--emulate", spec.emulate);
  if (!spec.wrap.empty()) add("--wrap", spec.wrap);
  return spec.sanitize ? command + " --sanitize" : command;
}

}  // namespace qc

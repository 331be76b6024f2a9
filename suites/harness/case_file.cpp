#include "suites/harness/case_file.hpp"

#include <fmt/core.h>

#include "generators/random.hpp"
#include "suites/harness/results_json.hpp"
#include "suites/harness/stored_format.hpp"

namespace qc {
namespace {

constexpr const char* kFormat = "quantcheck-case";
constexpr Index kVersion = 1;

JsonValue to_json(const ImplementationSpec& spec) {
  return JsonValue::object({
      {"name", spec.name},
      {"mutants", JsonValue::list_of(spec.mutants)},
      {"options", JsonValue::object_of(spec.options)},
      {"numerics", spec.numerics},
      {"timeout_seconds", spec.timeout_seconds},
  });
}

ImplementationSpec spec_from(const JsonView& object) {
  ImplementationSpec spec;
  spec.name = object["name"].text_or(spec.name);
  spec.mutants = object["mutants"].texts();
  spec.options = settings_of(object["options"]);
  spec.numerics = object["numerics"].text_or("");
  if (object["timeout_seconds"].present()) spec.timeout_seconds = object["timeout_seconds"].real();
  return spec;
}

}  // namespace

std::filesystem::path save_case(const std::filesystem::path& directory, const Finding& finding,
                                const ImplementationSpec& implementation) {
  const std::string text = JsonValue::object({
                                                 {"format", kFormat},
                                                 {"version", kVersion},
                                                 {"property", finding.property},
                                                 {"description", finding.description},
                                                 {"params", finding.params.to_json()},
                                                 {"implementation", to_json(implementation)},
                                                 {"failure", to_json(finding.failure)},
                                             })
                               .pretty();
  std::filesystem::create_directories(directory);
  std::filesystem::path file = directory / fmt::format("{}-{:08x}.json", finding.property,
                                                       Random(0).fork(text).bits() >> 32);
  write_file(file, text);
  return file;
}

SavedCase load_case(const std::filesystem::path& file) {
  const JsonView document = JsonView::read(file);
  require_format(document, kFormat, kVersion);
  return {document["property"].text(), Params::from_json(document["params"]),
          spec_from(document["implementation"])};
}

}  // namespace qc

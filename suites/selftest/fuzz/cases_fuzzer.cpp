// An input is a file in one of quantcheck's own formats: a case, a bug record, a list of expected
// failures, or a report. A case is read and described, but not run: it may ask for any size.

#include <string>

#include "generators/cases/moe/case.hpp"
#include "generators/model/case.hpp"
#include "references/base/files.hpp"
#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/report/case_file.hpp"
#include "suites/harness/report/junit.hpp"
#include "suites/harness/report/merge.hpp"
#include "suites/harness/report/run_text.hpp"
#include "suites/harness/run/bug_record.hpp"
#include "suites/harness/run/expected_failures.hpp"
#include "suites/selftest/fuzz/support.hpp"

namespace qc::fuzz {
namespace {

void merge_report(const std::filesystem::path& file) {
  const RunReport report = merge_shards({file});
  heading_of(report);
  for (const bool verbose : {false, true}) {
    RunText text(verbose);
    for (const PropertyResult& result : report.properties) text.of(result);
    text.summary_of(report);
  }
  to_junit(JsonView::parse(compact(to_json(report)), file));
}

}  // namespace

void try_input(std::string_view input, const std::filesystem::path& folder) {
  const std::filesystem::path file = folder / "input.json";
  write_file(file, input);
  const std::string format = JsonView::read(file)["format"].text();
  if (format == "quantcheck-case") {
    const SavedCase saved = load_case(file);
    property_of_case(saved.property, saved.params);
    Params::from_text(to_string(saved.params));
    if (saved.params.has("exclude")) ModelCase::from(saved.params);
    MoeCase::from(saved.params);
  } else if (format == "quantcheck-bug") {
    load_bug_record(file);
  } else if (format == "quantcheck-expected-failures") {
    load_expected_failures(file);
  } else {
    merge_report(file);
  }
}

}  // namespace qc::fuzz

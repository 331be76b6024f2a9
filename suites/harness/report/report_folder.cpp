#include "suites/harness/report/report_folder.hpp"

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <unistd.h>

#include "references/base/files.hpp"
#include "references/base/input_error.hpp"
#include "references/base/json.hpp"
#include "report_page.hpp"
#include "suites/harness/report/junit.hpp"

namespace qc {
namespace {

constexpr const char* kJunitName = "junit.xml";
constexpr const char* kHtmlName = "report.html";

/// A file of a report, and text that every release writes into that file.
struct ReportFile {
  const char* name;
  std::string_view mark;

  bool is_in(const std::filesystem::path& folder) const {
    std::error_code ignored;
    return std::filesystem::is_regular_file(folder / name, ignored) &&
           contents_of(folder / name).find(mark) != std::string::npos;
  }
};

/// One page that needs nothing else: the files in page/, and the report for their script to show.
std::string to_html(const Json& report) {
  // Only a "<" could end the element that holds the JSON, and any "<" is inside a string.
  std::string data;
  for (const char letter : compact(report))
    data += letter == '<' ? std::string("\\u003c") : std::string(1, letter);

  constexpr std::string_view kPlace = "{{report}}";
  std::string page(kReportPage);
  return page.replace(page.find(kPlace), kPlace.size(), data);
}

}  // namespace

ReportFolder::ReportFolder(std::filesystem::path path,
                           const std::vector<std::filesystem::path>& inputs, bool with_stryker)
    : path_(std::move(path)) {
  std::vector<ReportFile> files{{kReportJsonName, R"("format": "quantcheck-report")"},
                                {kJunitName, R"(<testsuites name="quantcheck" )"},
                                {kHtmlName, "<title>quantcheck</title>"}};
  if (with_stryker) files.push_back({kStrykerName, R"("name": "quantcheck")"});
  for (const ReportFile& file : files) {
    require_not_an_input(path_ / file.name, inputs);
    if (is_taken(path_ / file.name) && !file.is_in(path_)) {
      throw InputError(path_ / file.name,
                       "is not a report of quantcheck's, so it is not replaced; move it, or give "
                       "--report another folder");
    }
  }
  std::error_code error;
  std::filesystem::create_directories(path_, error);
  if (!error && ::access(path_.c_str(), W_OK) != 0) error = {errno, std::generic_category()};
  for (const ReportFile& file : files) {
    if (!error) std::filesystem::remove(path_ / file.name, error);
  }
  if (error) throw InputError(path_, "cannot hold a report: " + error.message());
}

void ReportFolder::write(Json report) const {
  report.update({{"format", kReportFormat}, {"version", kReportVersion}});
  const std::string json = pretty(report);
  write_file(path_ / kReportJsonName, json);
  write_file(path_ / kJunitName, to_junit(JsonView::parse(json, path_ / kReportJsonName)));
  write_file(path_ / kHtmlName, to_html(report));
}

}  // namespace qc

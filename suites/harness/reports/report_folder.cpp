#include "suites/harness/reports/report_folder.hpp"

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include <unistd.h>

#include "references/formats/files.hpp"
#include "references/formats/input_error.hpp"
#include "references/formats/json.hpp"
#include "suites/harness/reports/html.hpp"
#include "suites/harness/reports/junit.hpp"

namespace qc {
namespace {

constexpr const char* kJunitName = "junit.xml";
constexpr const char* kHtmlName = "report.html";

}  // namespace

ReportFolder::ReportFolder(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code error;
  std::filesystem::create_directories(path_, error);
  if (!error && ::access(path_.c_str(), W_OK) != 0) error = {errno, std::generic_category()};
  for (const char* name : {kReportJsonName, kJunitName, kHtmlName}) {
    if (!error) std::filesystem::remove(path_ / name, error);
  }
  if (error) throw InputError(path_, "cannot hold a report: " + error.message());
}

void ReportFolder::write(JsonValue report) const {
  const std::string json =
      report.set("format", kReportFormat).set("version", kReportVersion).pretty();
  write_file(path_ / kReportJsonName, json);
  write_file(path_ / kJunitName, to_junit(JsonView::parse(json, path_ / kReportJsonName)));
  write_file(path_ / kHtmlName, to_html(report));
}

}  // namespace qc

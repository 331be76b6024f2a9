#include "suites/harness/report/junit.hpp"

#include <algorithm>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include <fmt/format.h>

#include "suites/harness/report/finding_text.hpp"
#include "suites/harness/report/run_text.hpp"

namespace qc {
namespace {

struct TestCase {
  std::string name;
  /// "failure", "error" or "skipped"; empty for a pass.
  std::string_view ending;
  std::string message;
  std::string details;
};

using TestSuites = std::map<std::string, std::vector<TestCase>>;

/// The suite of what concerns no one property or bug.
constexpr const char* kWholeRun = "quantcheck";

std::string as_xml(std::string_view text) {
  std::string xml;
  for (const char letter : printable(text)) {
    switch (letter) {
      case '&': xml += "&amp;"; break;
      case '<': xml += "&lt;"; break;
      case '>': xml += "&gt;"; break;
      case '"': xml += "&quot;"; break;
      default: xml += letter;
    }
  }
  return xml;
}

TestCase test_of(const PropertyResult& result) {
  TestCase test{.name = result.id, .details = to_text(result)};
  if (!result.findings.empty()) {
    test.ending = "failure";
    test.message = headline(result.findings.front().failure);
  } else if (!result.bias().empty()) {
    test.ending = "failure";
    test.message = "the outputs are biased";
  } else if (!result.missed_edges().empty()) {
    test.ending = "failure";
    test.message = "some edge classes were never hit";
  } else if (result.judged() == 0) {
    test.ending = "skipped";
    test.message = result.skips.empty() ? "no case was judged" : result.skips.begin()->first;
  }
  return test;
}

TestCase test_of_bug(const JsonView& bug) {
  const std::string status = bug["status"].text();
  return {bug["id"].text(), status == "killed" ? "" : "failure", status, bug["title"].text()};
}

TestSuites suites_of(const JsonView& report) {
  TestSuites suites;
  for (const JsonView& object : report["properties"].items()) {
    const PropertyResult result = property_result_from(object);
    suites[result.id.substr(0, result.id.find('.'))].push_back(test_of(result));
  }
  for (const JsonView& bug : report["mutation"]["bugs"].items())
    suites["mutation"].push_back(test_of_bug(bug));
  for (const JsonView& complaints : {report["stale_entries"], report["mutation"]["problems"]}) {
    for (const std::string& text : complaints.texts())
      suites[kWholeRun].push_back({text, "failure", text, text});
  }
  for (const std::string& text : report["unchecked"].texts())
    suites[kWholeRun].push_back({text, "error", text, text});
  if (const std::string error = report["error"].text_or(""); !error.empty())
    suites[kWholeRun].push_back({"the run reaches its end", "error", error, error});
  return suites;
}

std::string count_attributes(std::span<const TestCase> tests) {
  const auto count = [&](std::string_view ending) {
    return std::ranges::count(tests, ending, &TestCase::ending);
  };
  return fmt::format(R"(tests="{}" failures="{}" errors="{}" skipped="{}")", tests.size(),
                     count("failure"), count("error"), count("skipped"));
}

std::string properties_of(const JsonView& report) {
  std::string xml;
  for (const char* name : {"implementation", "emulated", "tier", "seed"}) {
    if (!report[name].present()) continue;
    xml += fmt::format("      <property name=\"{}\" value=\"{}\"/>\n", name,
                       as_xml(to_string(Params::value_from_json(report[name]))));
  }
  return "    <properties>\n" + xml + "    </properties>\n";
}

std::string element_of(const std::string& suite, const TestCase& test) {
  const std::string body = test.ending.empty()
                               ? fmt::format("<system-out>{}</system-out>", as_xml(test.details))
                               : fmt::format(R"(<{0} message="{1}">{2}</{0}>)", test.ending,
                                             as_xml(test.message), as_xml(test.details));
  return fmt::format("    <testcase classname=\"{}\" name=\"{}\">\n      {}\n    </testcase>\n",
                     as_xml(suite), as_xml(test.name), body);
}

}  // namespace

std::string to_junit(const JsonView& report) {
  std::string xml;
  std::vector<TestCase> all;
  for (const auto& [suite, tests] : suites_of(report)) {
    xml += fmt::format("  <testsuite name=\"{}\" {}>\n{}", as_xml(suite), count_attributes(tests),
                       properties_of(report));
    for (const TestCase& test : tests) xml += element_of(suite, test);
    xml += "  </testsuite>\n";
    all.insert(all.end(), tests.begin(), tests.end());
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
      "<testsuites name=\"quantcheck\" {}>\n{}</testsuites>\n",
      count_attributes(all), xml);
}

}  // namespace qc

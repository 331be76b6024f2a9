#include "suites/harness/report/html.hpp"

#include <string_view>

#include "report_page.hpp"

namespace qc {

std::string to_html(const Json& report) {
  // Only a "<" could end the element that holds the JSON, and any "<" is inside a string.
  std::string data;
  for (const char letter : compact(report))
    data += letter == '<' ? std::string("\\u003c") : std::string(1, letter);

  constexpr std::string_view kPlace = "{{report}}";
  std::string page(kReportPage);
  return page.replace(page.find(kPlace), kPlace.size(), data);
}

}  // namespace qc

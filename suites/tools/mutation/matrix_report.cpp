#include "suites/tools/mutation/matrix_report.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "suites/harness/check/catalogue.hpp"

namespace qc {
namespace {

using Cell = KillMatrix::Cell;

constexpr EnumNames<Cell, 3> kCellMarks("cell", ".", "X", "!");

/// Each column's name hangs above it, on a line of its own.
std::string heading(const std::vector<std::string>& tests, std::size_t indent) {
  std::string text;
  std::string bars(indent, ' ');
  for (const std::string& test : tests) {
    text += bars + test + "\n";
    bars += "| ";
  }
  return text;
}

std::string table(const KillMatrix& matrix, const std::vector<std::string>& tests) {
  std::size_t width = 0;
  for (const KillMatrix::Row& row : matrix.rows) width = std::max(width, row.bug->id.size() + 2);
  std::string lines;
  for (const KillMatrix::Row& row : matrix.rows) {
    std::string marks;
    for (const std::string& test : tests)
      marks += row.cells.contains(test) ? kCellMarks(row.cells.at(test)) + " " : "  ";
    // A bug whose hook this suite only passes through would be noise here.
    if (marks.find_first_of("X!") == std::string::npos) continue;
    marks.erase(marks.find_last_not_of(' ') + 1);
    lines += fmt::format("{:<{}}{}\n", row.bug->id, width, marks);
  }
  return lines.empty() ? "" : "\n" + heading(tests, width) + lines;
}

}  // namespace

std::string to_text(const KillMatrix& matrix) {
  std::string text;
  for (const Suite& suite : all_suites()) {
    std::vector<std::string> tests;
    for (const Property& property : suite.properties) {
      if (std::ranges::count(matrix.tests, property.id) != 0) tests.push_back(property.id);
    }
    text += table(matrix, tests);
  }
  return text +
         "\nX kills it   ! should, and does not   . reaches its hook, and passed a few cases\n";
}

Json to_json(const KillMatrix& matrix, const std::vector<std::string>& problems) {
  Json bugs = Json::array();
  for (const KillMatrix::Row& row : matrix.rows) {
    Json cells = Json::object();
    for (const auto& [test, cell] : row.cells) cells[test] = kCellNames(cell);
    const char* alive = row.reached ? "survived" : "not-reached";
    bugs.push_back(Json{{"id", row.bug->id},
                        {"title", row.bug->title},
                        {"kind", row.bug->kind},
                        {"status", row.killed() ? "killed" : alive},
                        {"cells", cells}});
  }
  return Json{{"tests", matrix.tests}, {"bugs", bugs}, {"problems", problems}};
}

}  // namespace qc

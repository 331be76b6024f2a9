#include "suites/tools/mutation/kill_matrix.hpp"

#include <algorithm>
#include <fstream>

#include <fmt/core.h>

#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/run/runner.hpp"
#include "suites/harness/worker/protocol.hpp"

namespace qc {
namespace {

using Cell = KillMatrix::Cell;

/// A named test goes on past its tier's cases, so that no seed fails the gate by bad luck.
constexpr Index kNamedTestPatience = 8;
/// Any other test that reaches the hook gets a glance. All its cases would take ten times as long.
constexpr std::size_t kGlancedCases = 3;

struct Baseline {
  const Property* property = nullptr;
  std::vector<Params> passed;
  std::set<std::string> hooks;
  InstructionCounts instructions;
};

Json run_with_hooks_off(const Property& property, ImplementationSpec spec,
                        const RunOptions& options) {
  const TemporaryDirectory scratch;
  const std::filesystem::path reached = scratch.path() / "reached";
  spec.environment[protocol::kHooksReachedVariable] = reached;
  Implementation implementation(spec);
  Json result = run_unmutated(property, implementation, options).to_json();
  Json hooks = Json::array();
  std::ifstream ids(reached);
  for (std::string id; std::getline(ids, id);) hooks.push_back(id);
  return merged(result, {{"hooks", hooks}});
}

std::vector<Baseline> run_baselines(const ImplementationSpec& spec, const GateOptions& options) {
  std::vector<Baseline> baselines(options.properties.size());
  in_jobs(
      std::ssize(baselines), options.jobs,
      [&](Index task) { return run_with_hooks_off(*options.properties[task], spec, options.run); },
      [&](Index task, const JsonView& result) {
        const std::vector<std::string> hooks = result["hooks"].texts();
        const GreenCases green = GreenCases::from_json(result);
        baselines[task] = {options.properties[task],
                           green.passed,
                           {hooks.begin(), hooks.end()},
                           green.instructions};
      });
  return baselines;
}

const BugRecord::RedTest* red_test(const BugRecord& bug, const std::string& property, Tier tier) {
  const auto found = std::ranges::find_if(bug.red, [&](const BugRecord::RedTest& test) {
    return test.property == property && test.tier <= tier;
  });
  return found == bug.red.end() ? nullptr : &*found;
}

Cell run_named(const Baseline& baseline, FailureKind kind, Implementation& mutated,
               const ImplementationSpec& unmutated, const RunOptions& options) {
  if (baseline.passed.empty()) return Cell::kMissed;
  const Property& property = *baseline.property;
  const auto is_green = [&](const Params& params) {
    if (std::ranges::count(baseline.passed, params) != 0) return true;
    Implementation original(unmutated);
    return !run_case(property, params, original).failure;
  };
  Cell cell = Cell::kMissed;
  InterpreterUse interpreter;
  const auto is_decided = [&](const CaseRun& ran) {
    interpreter.add_skips(ran.results.back().skipped_because);
    const std::optional<Failure>& failure = ran.results.back().failure;
    if (failure && failure->kind == kind && is_green(ran.params)) cell = Cell::kKilled;
    // After a hang, each further case might cost a time-out too.
    return cell == Cell::kKilled || (failure && failure->kind == FailureKind::kHang);
  };
  Runner(property, {&mutated}, options).run_until(is_decided, kNamedTestPatience);
  // A case that the interpreter could not run might have caught it.
  if (cell == Cell::kMissed && !interpreter.limits.empty()) interpreter.require_checked();
  return cell;
}

/// Reruns the first `count` of the cases that passed.
Cell rerun(const Baseline& baseline, std::size_t count, Implementation& mutated) {
  for (std::size_t i = 0; i < std::min(count, baseline.passed.size()); ++i) {
    const std::optional<Failure> failure =
        run_case(*baseline.property, baseline.passed[i], mutated).failure;
    if (failure && failure->kind != FailureKind::kWeakCase) return Cell::kKilled;
  }
  return Cell::kPassed;
}

ImplementationSpec with_bug(ImplementationSpec spec, const BugRecord& bug) {
  spec.mutants = {bug.id};
  return spec;
}

Json cells_of(const BugRecord& bug, const std::vector<Baseline>& baselines,
              const ImplementationSpec& unmutated, const RunOptions& options) {
  Implementation mutated(with_bug(unmutated, bug));
  Json cells = Json::object();
  for (const Baseline& baseline : baselines) {
    const std::string& test = baseline.property->id;
    if (const BugRecord::RedTest* named = red_test(bug, test, options.tier)) {
      cells[test] = kCellNames(run_named(baseline, named->kind, mutated, unmutated, options));
    } else if (baseline.hooks.contains(bug.id) && !baseline.passed.empty()) {
      cells[test] = kCellNames(rerun(baseline, kGlancedCases, mutated));
    }
  }
  return cells;
}

/// Those that killed nothing, and that no record outside the matrix names.
std::vector<std::string> idle_tests(const KillMatrix& matrix,
                                    std::span<const BugRecord> catalogue) {
  std::set<std::string> useful;
  for (const BugRecord& bug : catalogue) {
    const auto row = std::ranges::find(matrix.rows, &bug, &KillMatrix::Row::bug);
    if (row == matrix.rows.end()) {
      for (const BugRecord::RedTest& test : bug.red) useful.insert(test.property);
      continue;
    }
    for (const auto& [test, cell] : row->cells) {
      if (cell == Cell::kKilled) useful.insert(test);
    }
  }
  std::vector<std::string> idle = matrix.tests;
  std::erase_if(idle, [&](const std::string& test) { return useful.contains(test); });
  return idle;
}

/// Gives each bug that the test has only glanced at all its cases, until it kills one.
void look_closer(const Baseline& baseline, const ImplementationSpec& unmutated,
                 std::span<KillMatrix::Row> rows) {
  for (KillMatrix::Row& row : rows) {
    const auto cell = row.cells.find(baseline.property->id);
    if (cell == row.cells.end() || cell->second != Cell::kPassed) continue;
    Implementation mutated(with_bug(unmutated, *row.bug));
    cell->second = rerun(baseline, baseline.passed.size(), mutated);
    if (cell->second == Cell::kKilled) return;
  }
}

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

bool KillMatrix::Row::killed() const {
  return std::ranges::any_of(cells, [](const auto& cell) { return cell.second == Cell::kKilled; });
}

bool is_in_scope(const BugRecord& bug, const GateOptions& options) {
  return std::ranges::any_of(options.properties, [&](const Property* property) {
    return red_test(bug, property->id, options.run.tier) != nullptr;
  });
}

std::vector<const Property*> tests_named_by(const std::vector<const BugRecord*>& bugs,
                                            std::vector<const Property*> among) {
  std::erase_if(among, [&](const Property* property) {
    return std::ranges::none_of(bugs, [&](const BugRecord* bug) {
      return red_test(*bug, property->id, Tier::kFull) != nullptr;
    });
  });
  return among;
}

KillMatrix run_known_bugs(const std::vector<const BugRecord*>& bugs,
                          const ImplementationSpec& implementation, const GateOptions& options,
                          std::span<const BugRecord> covering) {
  const std::vector<Baseline> baselines = run_baselines(implementation, options);
  KillMatrix matrix;
  std::size_t cases = 0;
  std::map<std::string, bool> was_checked;
  for (const Baseline& baseline : baselines) {
    was_checked[baseline.property->id] = !baseline.passed.empty();
    if (!baseline.passed.empty()) matrix.tests.push_back(baseline.property->id);
    matrix.hooks.insert(baseline.hooks.begin(), baseline.hooks.end());
    add_to(matrix.interpreter.executed, baseline.instructions);
    cases += baseline.passed.size();
  }
  require_checked(options.run.named, was_checked);
  options.print(fmt::format("With no bug on, {} cases pass.\n", cases));

  matrix.rows.resize(bugs.size());
  in_jobs(
      std::ssize(bugs), options.jobs,
      [&](Index task) { return cells_of(*bugs[task], baselines, implementation, options.run); },
      [&](Index task, const JsonView& cells) {
        KillMatrix::Row& row = matrix.rows[task] = {bugs[task]};
        for (const auto& [test, cell] : cells.members())
          row.cells[test] = kCellNames.parse(cell.text());
        // A hook in code on a card cannot report itself.
        row.reached = matrix.hooks.contains(row.bug->id) || row.killed();
      });
  if (covering.empty()) return matrix;
  const std::vector<std::string> idle = idle_tests(matrix, covering);
  for (const Baseline& baseline : baselines) {
    if (std::ranges::count(idle, baseline.property->id) != 0)
      look_closer(baseline, implementation, matrix.rows);
  }
  return matrix;
}

std::vector<std::string> problems_with_bugs(const KillMatrix& matrix,
                                            std::span<const BugRecord> catalogue) {
  std::vector<std::string> problems;
  for (const KillMatrix::Row& row : matrix.rows) {
    const std::string& id = row.bug->id;
    if (!row.killed()) {
      problems.push_back(id +
                         (row.reached ? " survived" : " survived: its hook was never reached"));
      continue;
    }
    for (const BugRecord::RedTest& test : row.bug->red) {
      const auto cell = row.cells.find(test.property);
      if (cell == row.cells.end() || cell->second != Cell::kMissed) continue;
      problems.push_back(fmt::format("{} should fail with {} when {} is on, and did not",
                                     test.property, kFailureNames(test.kind), id));
    }
  }
  for (const std::string& hook : matrix.hooks) {
    if (std::ranges::count(catalogue, hook, &BugRecord::id) == 0)
      problems.push_back(fmt::format("the hook {} has no record", hook));
  }
  return problems;
}

std::vector<std::string> problems_with_tests(const KillMatrix& matrix,
                                             std::span<const BugRecord> catalogue) {
  std::vector<std::string> problems = idle_tests(matrix, catalogue);
  for (std::string& test : problems) test += " kills no bug";
  return problems;
}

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

#include "suites/tools/mutation/source/score.hpp"

#include <algorithm>
#include <array>
#include <set>

#include <fmt/core.h>

#include "suites/harness/report/finding_text.hpp"

namespace qc {
namespace {

using enum MutantResult::Status;

constexpr std::array kStatuses{kKilled, kCrashed, kTimedOut, kSurvived, kEquivalent, kNotCompiled};

std::string place_of(const SourceMutant& mutant) {
  return fmt::format("{}:{}:{}", mutant.file->path, mutant.start().line, mutant.start().column);
}

std::string table_row(const std::string& name, const auto& cell_for) {
  std::string row = fmt::format("{:<22}", name);
  for (const MutantResult::Status status : kStatuses)
    row += fmt::format("{:>{}}", cell_for(status), kFateNames(status).size() + 2);
  return row + "\n";
}

std::string table(const std::vector<JudgedMutant>& mutants) {
  std::map<std::string, Score> by_mutator;
  for (const auto& [mutant, result] : mutants) by_mutator[mutant.mutator].add(result.status);
  const auto row = [](const std::string& name, const Score& score) {
    return table_row(name, [&](MutantResult::Status status) { return score.count(status); });
  };
  std::string text = table_row("", kFateNames);
  for (const auto& [mutator, score] : by_mutator) text += row(mutator, score);
  return text + row("all", score_of(mutants));
}

std::string share(Index part, Index whole) {
  if (whole == 0) return "0 of 0";
  // Rounded down, so that 100% means all.
  const Index tenths = 1000 * part / whole;
  return fmt::format("{} of {} ({}.{}%)", part, whole, tenths / 10, tenths % 10);
}

Json as_matrix(const std::vector<JudgedMutant>& mutants) {
  std::set<std::string> tests;
  Json rows = Json::array();
  Json problems = Json::array();
  for (const auto& [mutant, result] : mutants) {
    if (result.status == kEquivalent || result.status == kNotCompiled) continue;
    Json cells = Json::object();
    if (result.status == kSurvived) {
      problems.push_back(fmt::format("{} survived at {}", mutant.id, place_of(mutant)));
    } else {
      cells[*tests.insert(result.test).first] = "killed";
    }
    rows.push_back(Json{{"id", mutant.id},
                        {"title", place_of(mutant) + ": " + mutant.after()},
                        {"kind", mutant.mutator},
                        {"status", result.status == kSurvived ? "survived" : "killed"},
                        {"cells", cells}});
  }
  return Json::object({{"tests", tests}, {"bugs", rows}, {"problems", problems}});
}

}  // namespace

Index Score::caught() const {
  return count(kKilled) + count(kCrashed) + count(kTimedOut);
}

Score score_of(const std::vector<JudgedMutant>& mutants) {
  Score score;
  for (const JudgedMutant& judged : mutants) score.add(judged.result.status);
  return score;
}

std::string to_line(const JudgedMutant& judged) {
  const auto& [mutant, result] = judged;
  return fmt::format("{}  {:<12}  {} {}{}\n", mutant.id, kFateNames(result.status),
                     place_of(mutant), mutant.mutator,
                     result.test.empty() ? "" : ", by " + result.test);
}

std::string to_text(const std::vector<JudgedMutant>& mutants) {
  std::string text;
  for (const auto& [mutant, result] : mutants) {
    if (result.status != kSurvived) continue;
    text += fmt::format("\nSURVIVED {} at {}\n", mutant.id, place_of(mutant)) +
            field("was", mutant.before()) + field("became", mutant.after());
  }
  const Score score = score_of(mutants);
  const Index distinct = score.caught() + score.count(kSurvived);
  return fmt::format("{}\n{}\nCaught {}; with the equivalent ones included, {}\n", text,
                     table(mutants), share(score.caught(), distinct),
                     share(score.caught(), distinct + score.count(kEquivalent)));
}

void add_to_report(const std::vector<JudgedMutant>& mutants, Json& report) {
  const Score score = score_of(mutants);
  for (const MutantResult::Status status : kStatuses) {
    std::string key = kFateNames(status);
    std::ranges::replace(key, '-', '_');
    report[key] = score.count(status);
  }
  Json entries = Json::array();
  for (const auto& [mutant, result] : mutants) {
    Json entry = result.to_json();
    entry.update({{"id", mutant.id}, {"mutator", mutant.mutator}});
    entry.update({{"file", mutant.file->path}, {"line", mutant.start().line}});
    entries.push_back(merged(entry, {{"was", mutant.before()}, {"became", mutant.after()}}));
  }
  report.update({{"mutants", entries}, {"mutation", as_matrix(mutants)}});
}

}  // namespace qc

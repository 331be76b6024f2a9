#include "suites/tools/mutation/source/score.hpp"

#include <algorithm>
#include <array>
#include <set>

#include <fmt/core.h>

#include "suites/harness/report/finding_text.hpp"

namespace qc {
namespace {

using enum Fate::Status;

constexpr std::array kStatuses{kKilled, kCrashed, kTimedOut, kSurvived, kEquivalent, kNotCompiled};

std::string place_of(const SourceMutant& mutant) {
  return fmt::format("{}:{}:{}", mutant.file->path, mutant.start().line, mutant.start().column);
}

std::string table_row(const std::string& name, const auto& cell_for) {
  std::string row = fmt::format("{:<22}", name);
  for (const Fate::Status status : kStatuses)
    row += fmt::format("{:>{}}", cell_for(status), kFateNames(status).size() + 2);
  return row + "\n";
}

std::string table(const std::vector<JudgedMutant>& mutants) {
  std::map<std::string, Score> by_mutator;
  for (const auto& [mutant, fate] : mutants) by_mutator[mutant.mutator].add(fate.status);
  const auto row = [](const std::string& name, const Score& score) {
    return table_row(name, [&](Fate::Status status) { return score.count(status); });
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

JsonValue as_matrix(const std::vector<JudgedMutant>& mutants) {
  std::set<std::string> tests;
  JsonValue rows = JsonValue::list();
  JsonValue problems = JsonValue::list();
  for (const auto& [mutant, fate] : mutants) {
    if (fate.status == kEquivalent || fate.status == kNotCompiled) continue;
    JsonValue cells = JsonValue::object();
    if (fate.status == kSurvived) {
      problems.push(fmt::format("{} survived at {}", mutant.id, place_of(mutant)));
    } else {
      cells.set(*tests.insert(fate.test).first, "killed");
    }
    rows.push(JsonValue::object({{"id", mutant.id},
                                 {"title", place_of(mutant) + ": " + mutant.after()},
                                 {"kind", mutant.mutator},
                                 {"status", fate.status == kSurvived ? "survived" : "killed"},
                                 {"cells", cells}}));
  }
  return JsonValue::object(
      {{"tests", JsonValue::list_of(tests)}, {"bugs", rows}, {"problems", problems}});
}

}  // namespace

Index Score::caught() const {
  return count(kKilled) + count(kCrashed) + count(kTimedOut);
}

Score score_of(const std::vector<JudgedMutant>& mutants) {
  Score score;
  for (const JudgedMutant& judged : mutants) score.add(judged.fate.status);
  return score;
}

std::string to_line(const JudgedMutant& judged) {
  const auto& [mutant, fate] = judged;
  return fmt::format("{}  {:<12}  {} {}{}\n", mutant.id, kFateNames(fate.status), place_of(mutant),
                     mutant.mutator, fate.test.empty() ? "" : ", by " + fate.test);
}

std::string to_text(const std::vector<JudgedMutant>& mutants) {
  std::string text;
  for (const auto& [mutant, fate] : mutants) {
    if (fate.status != kSurvived) continue;
    text += fmt::format("\nSURVIVED {} at {}\n", mutant.id, place_of(mutant)) +
            field("was", mutant.before()) + field("became", mutant.after());
  }
  const Score score = score_of(mutants);
  const Index distinct = score.caught() + score.count(kSurvived);
  return fmt::format("{}\n{}\nCaught {}; with the equivalent ones included, {}\n", text,
                     table(mutants), share(score.caught(), distinct),
                     share(score.caught(), distinct + score.count(kEquivalent)));
}

void add_to_report(const std::vector<JudgedMutant>& mutants, JsonValue& report) {
  const Score score = score_of(mutants);
  for (const Fate::Status status : kStatuses) {
    std::string key = kFateNames(status);
    std::ranges::replace(key, '-', '_');
    report.set(key, score.count(status));
  }
  JsonValue entries = JsonValue::list();
  for (const auto& [mutant, fate] : mutants) {
    JsonValue entry = fate.to_json();
    entry.set("id", mutant.id).set("mutator", mutant.mutator);
    entry.set("file", mutant.file->path).set("line", mutant.start().line);
    entries.push(entry.set("was", mutant.before()).set("became", mutant.after()));
  }
  report.set("mutants", entries).set("mutation", as_matrix(mutants));
}

}  // namespace qc

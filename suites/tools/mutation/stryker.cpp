#include "suites/tools/mutation/stryker.hpp"

#include <map>
#include <set>

#include "suites/tools/mutation/source/working_tree.hpp"

namespace qc {
namespace {

constexpr EnumNames<Fate::Status, 6> kStatuses("status", "Killed", "Killed", "Timeout", "Survived",
                                               "Ignored", "CompileError");

JsonValue location(Position start, Position end) {
  const auto position = [](Position at) {
    return JsonValue::object({{"line", at.line}, {"column", at.column}});
  };
  return JsonValue::object({{"start", position(start)}, {"end", position(end)}});
}

JsonValue file_entry(const char* language, const std::string& source, const JsonValue& mutants) {
  return JsonValue::object({{"language", language}, {"source", source}, {"mutants", mutants}});
}

JsonValue document(const JsonValue& files, const std::set<std::string>& tests) {
  JsonValue entries = JsonValue::list();
  for (const std::string& test : tests)
    entries.push(JsonValue::object({{"id", test}, {"name", test}}));
  return JsonValue::object(
      {{"schemaVersion", "2"},
       {"thresholds", JsonValue::object({{"high", 100}, {"low", 99}})},
       {"framework", JsonValue::object({{"name", "quantcheck"}})},
       {"files", files},
       {"testFiles",
        JsonValue::object({{"quantcheck", JsonValue::object({{"tests", entries}})}})}});
}

JsonValue mutant_entry(const SourceMutant& mutant, const Fate& fate) {
  JsonValue entry = JsonValue::object({{"id", mutant.id},
                                       {"mutatorName", mutant.mutator},
                                       {"replacement", mutant.replacement},
                                       {"location", location(mutant.start(), mutant.end())},
                                       {"status", kStatuses(fate.status)}});
  if (!fate.reason.empty()) entry.set("statusReason", fate.reason);
  if (!fate.test.empty()) entry.set("killedBy", JsonValue::list({fate.test}));
  return entry;
}

}  // namespace

JsonValue stryker_report(const std::vector<JudgedMutant>& mutants) {
  std::map<std::string, std::vector<const JudgedMutant*>> by_file;
  std::set<std::string> tests;
  for (const JudgedMutant& judged : mutants) {
    by_file[judged.mutant.file->path].push_back(&judged);
    if (!judged.fate.test.empty()) tests.insert(judged.fate.test);
  }
  JsonValue files = JsonValue::object();
  for (const auto& [path, in_file] : by_file) {
    JsonValue entries = JsonValue::list();
    for (const JudgedMutant* judged : in_file)
      entries.push(mutant_entry(judged->mutant, judged->fate));
    const SourceFile& file = *in_file.front()->mutant.file;
    files.set(path, file_entry(file.language == Language::kPython ? "python" : "cpp", file.text,
                               entries));
  }
  return document(files, tests);
}

JsonValue stryker_report(const KillMatrix& matrix) {
  JsonValue files = JsonValue::object();
  for (const KillMatrix::Row& row : matrix.rows) {
    JsonValue covering = JsonValue::list();
    JsonValue killers = JsonValue::list();
    for (const auto& [test, cell] : row.cells) {
      covering.push(test);
      if (cell == KillMatrix::Cell::kKilled) killers.push(test);
    }
    const char* alive = row.reached ? "Survived" : "NoCoverage";
    const JsonValue entry = JsonValue::object({{"id", row.bug->id},
                                               {"mutatorName", row.bug->kind},
                                               {"description", row.bug->title},
                                               {"location", location({1, 1}, {1, 2})},
                                               {"status", row.killed() ? "Killed" : alive},
                                               {"coveredBy", covering},
                                               {"killedBy", killers}});
    files.set(row.bug->file.filename().string(),
              file_entry("json", contents_of(row.bug->file), JsonValue::list({entry})));
  }
  return document(files, {matrix.tests.begin(), matrix.tests.end()});
}

}  // namespace qc

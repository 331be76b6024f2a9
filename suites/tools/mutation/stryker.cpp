#include "suites/tools/mutation/stryker.hpp"

#include <map>
#include <set>

#include "suites/tools/mutation/source/working_tree.hpp"

namespace qc {
namespace {

constexpr EnumNames<MutantResult::Status, 6> kStatuses("status", "Killed", "Killed", "Timeout",
                                                       "Survived", "Ignored", "CompileError");

Json location(Position start, Position end) {
  const auto position = [](Position at) { return Json{{"line", at.line}, {"column", at.column}}; };
  return Json{{"start", position(start)}, {"end", position(end)}};
}

Json file_entry(const char* language, const std::string& source, const Json& mutants) {
  return Json{{"language", language}, {"source", source}, {"mutants", mutants}};
}

Json document(const Json& files, const std::set<std::string>& tests) {
  Json entries = Json::array();
  for (const std::string& test : tests) entries.push_back(Json{{"id", test}, {"name", test}});
  return Json::object({{"schemaVersion", "2"},
                       {"thresholds", Json{{"high", 100}, {"low", 99}}},
                       {"framework", Json{{"name", "quantcheck"}}},
                       {"files", files},
                       {"testFiles", Json{{"quantcheck", Json{{"tests", entries}}}}}});
}

Json mutant_entry(const SourceMutant& mutant, const MutantResult& result) {
  Json entry{{"id", mutant.id},
             {"mutatorName", mutant.mutator},
             {"replacement", mutant.replacement},
             {"location", location(mutant.start(), mutant.end())},
             {"status", kStatuses(result.status)}};
  if (!result.reason.empty()) entry["statusReason"] = result.reason;
  if (!result.test.empty()) entry["killedBy"] = Json::array({result.test});
  return entry;
}

}  // namespace

Json stryker_report(const std::vector<JudgedMutant>& mutants) {
  std::map<std::string, std::vector<const JudgedMutant*>> by_file;
  std::set<std::string> tests;
  for (const JudgedMutant& judged : mutants) {
    by_file[judged.mutant.file->path].push_back(&judged);
    if (!judged.result.test.empty()) tests.insert(judged.result.test);
  }
  Json files = Json::object();
  for (const auto& [path, in_file] : by_file) {
    Json entries = Json::array();
    for (const JudgedMutant* judged : in_file)
      entries.push_back(mutant_entry(judged->mutant, judged->result));
    const SourceFile& file = *in_file.front()->mutant.file;
    files[path] =
        file_entry(file.language == Language::kPython ? "python" : "cpp", file.text, entries);
  }
  return document(files, tests);
}

Json stryker_report(const KillMatrix& matrix) {
  Json files = Json::object();
  for (const KillMatrix::Row& row : matrix.rows) {
    Json covering = Json::array();
    Json killers = Json::array();
    for (const auto& [test, cell] : row.cells) {
      covering.push_back(test);
      if (cell == KillMatrix::Cell::kKilled) killers.push_back(test);
    }
    const char* alive = row.reached ? "Survived" : "NoCoverage";
    const Json entry{{"id", row.bug->id},
                     {"mutatorName", row.bug->kind},
                     {"description", row.bug->title},
                     {"location", location({1, 1}, {1, 2})},
                     {"status", row.killed() ? "Killed" : alive},
                     {"coveredBy", covering},
                     {"killedBy", killers}};
    files[row.bug->file.filename().string()] =
        file_entry("json", contents_of(row.bug->file), Json::array({entry}));
  }
  return document(files, {matrix.tests.begin(), matrix.tests.end()});
}

}  // namespace qc

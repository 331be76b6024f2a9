#include "suites/tools/mutation/source/mutant_result.hpp"

#include "references/base/files.hpp"

namespace qc {

MutantResult MutantResult::from_json(const JsonView& object) {
  return {kFateNames.parse(object["status"].text()), object["test"].text(),
          object["reason"].text()};
}

Json MutantResult::to_json() const {
  return Json{{"status", kFateNames(status)}, {"test", test}, {"reason", reason}};
}

Journal::Journal(std::filesystem::path file) : file_(std::move(file)) {
  if (!std::filesystem::exists(file_)) return;
  for (const JsonView& entry : JsonView::read(file_).items())
    results_[entry["id"].text()] = MutantResult::from_json(entry);
}

void Journal::record(const std::string& id, const MutantResult& result) {
  results_[id] = result;
  Json entries = Json::array();
  for (const auto& [known_id, known] : results_)
    entries.push_back(merged(known.to_json(), {{"id", known_id}}));
  write_file(file_, compact(entries));
}

void Journal::discard() const {
  std::filesystem::remove(file_);
}

}  // namespace qc

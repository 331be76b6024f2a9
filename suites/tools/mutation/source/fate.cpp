#include "suites/tools/mutation/source/fate.hpp"

#include "references/base/files.hpp"

namespace qc {

Fate Fate::from_json(const JsonView& object) {
  return {kFateNames.parse(object["status"].text()), object["test"].text(),
          object["reason"].text()};
}

JsonValue Fate::to_json() const {
  return JsonValue::object({{"status", kFateNames(status)}, {"test", test}, {"reason", reason}});
}

Journal::Journal(std::filesystem::path file) : file_(std::move(file)) {
  if (!std::filesystem::exists(file_)) return;
  for (const JsonView& entry : JsonView::read(file_).items())
    fates_[entry["id"].text()] = Fate::from_json(entry);
}

void Journal::record(const std::string& id, const Fate& fate) {
  fates_[id] = fate;
  JsonValue entries = JsonValue::list();
  for (const auto& [known_id, known] : fates_) entries.push(known.to_json().set("id", known_id));
  write_file(file_, entries.compact());
}

void Journal::discard() const {
  std::filesystem::remove(file_);
}

}  // namespace qc

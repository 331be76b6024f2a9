#include "suites/harness/bug_record.hpp"

#include <algorithm>

#include "suites/harness/case_file.hpp"
#include "suites/harness/installation.hpp"

namespace qc {

BugRecord load_bug_record(const std::filesystem::path& file) {
  const JsonView document = JsonView::read(file);
  require_format(document, "quantcheck-bug", 1);
  BugRecord record{document["id"].text(), document["title"].text(), document["source"].text(),
                   document["cause"].text()};
  if (record.id != file.stem()) document["id"].reject("differs from the file's name");
  for (const JsonView& test : document["red"].items()) {
    record.red.push_back({test["property"].text(), kFailureNames.parse(test["kind"].text()),
                          Params::from_json(test["witness"])});
  }
  if (record.red.empty()) document["red"].reject("names no test");
  return record;
}

const std::vector<BugRecord>& known_bugs() {
  static const std::vector<BugRecord> records = [] {
    std::vector<BugRecord> loaded;
    for (const std::filesystem::path& file :
         std::filesystem::directory_iterator(data_directory() / "bugs")) {
      if (file.extension() == ".json") loaded.push_back(load_bug_record(file));
    }
    std::ranges::sort(loaded, {}, &BugRecord::id);
    return loaded;
  }();
  return records;
}

}  // namespace qc

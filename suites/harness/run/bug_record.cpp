#include "suites/harness/run/bug_record.hpp"

#include <algorithm>

#include "generators/space/case_space.hpp"
#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/report/stored_format.hpp"
#include "suites/harness/run/expected_failures.hpp"
#include "suites/harness/worker/installation.hpp"

namespace qc {

bool BugRecord::RedTest::can_fail_on(const Declaration& declaration) const {
  const auto is_declared = [&](const std::string& pattern) {
    return declares_architecture(declaration, pattern);
  };
  return (backends.empty() || std::ranges::count(backends, declaration.text("backend")) != 0) &&
         (architectures.empty() || std::ranges::any_of(architectures, is_declared));
}

BugRecord BugRecord::as_seen_on(const Declaration& declaration) const {
  BugRecord seen = *this;
  std::erase_if(seen.red, [&](const RedTest& test) { return !test.can_fail_on(declaration); });
  return seen;
}

BugRecord load_bug_record(const std::filesystem::path& file) {
  const JsonView document = JsonView::read(file);
  require_format(document, "quantcheck-bug", 1);
  require_members(document, {"format", "version", "id", "title", "kind", "source", "cause", "red"});
  BugRecord record{document["id"].text(), document["title"].text(), document["kind"].text(),
                   document["source"].text(), document["cause"].text()};
  if (record.id != file.stem()) document["id"].reject("differs from the file's name");
  for (const JsonView& test : document["red"].items()) {
    require_members(test, {"property", "kind", "witness", "tier", "backends", "architectures"});
    const std::string property = test["property"].text();
    const std::string kind = test["kind"].text();
    const std::string tier = test["tier"].text_or("quick");
    const Params witness = Params::from_json(test["witness"]);
    record.red.push_back(blaming(test, [&]() -> BugRecord::RedTest {
      return {property_of_case(property, witness).id,
              kFailureNames.parse(kind),
              witness,
              kTierNames.parse(tier),
              test["backends"].texts(),
              test["architectures"].texts()};
    }));
  }
  if (record.red.empty()) document["red"].reject("names no test");
  record.file = file;
  return record;
}

std::vector<BugRecord> load_bug_records(const std::filesystem::path& folder) {
  if (!std::filesystem::is_directory(folder)) throw InputError(folder, "is not a folder");
  std::vector<BugRecord> loaded;
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder)) {
    if (file.extension() == ".json") loaded.push_back(load_bug_record(file));
  }
  if (loaded.empty()) throw InputError(folder, "holds no bug record");
  std::ranges::sort(loaded, {}, &BugRecord::id);
  return loaded;
}

const std::vector<BugRecord>& known_bugs() {
  static const std::vector<BugRecord> records = load_bug_records(data_directory() / "bugs");
  return records;
}

}  // namespace qc

#include "suites/harness/report/stored_format.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "references/base/lookup.hpp"

namespace qc {

void require_format(const JsonView& document, const std::string& format, Index newest_version) {
  for (const char* member : {"format", "version"}) {
    if (document[member].present()) continue;
    std::vector<std::string> names;
    for (const auto& [name, value] : document.members()) names.push_back(name);
    document[member].reject(fmt::format("is missing, so this is not {}; its members are: {:.200}",
                                        format, fmt::format("{}", fmt::join(names, ", "))));
  }
  if (document["format"].text() != format) document["format"].reject("is not " + format);
  if (const Index version = document["version"].integer();
      version < 1 || version > newest_version) {
    document["version"].reject(
        fmt::format("is {}, but this release reads only up to {}", version, newest_version));
  }
}

void require_members(const JsonView& object, std::vector<std::string> known) {
  known.emplace_back("comment");
  for (const std::string& name : object.keys()) {
    if (std::ranges::count(known, name) == 0)
      object.reject(fmt::format("has no member '{}'; {}", name, hint_for(name, known)));
  }
}

}  // namespace qc

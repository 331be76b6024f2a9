#include "suites/harness/stored_format.hpp"

#include <fmt/core.h>

namespace qc {

void require_format(const JsonView& document, const std::string& format, Index newest_version) {
  if (document["format"].text_or("") != format) document["format"].reject("is not " + format);
  if (const Index version = document["version"].integer();
      version < 1 || version > newest_version) {
    document["version"].reject(
        fmt::format("is {}, but this release reads only up to {}", version, newest_version));
  }
}

}  // namespace qc

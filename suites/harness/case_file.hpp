// A failing case on disk. docs/formats.md describes the format.
#pragma once

#include <filesystem>
#include <string>

#include "suites/harness/results.hpp"

namespace qc {

struct SavedCase {
  std::string property;
  Params params;
  ImplementationSpec implementation;
};

/// Throws unless `document` is of this format, in a version that this release reads.
void require_format(const JsonView& document, const std::string& format, Index newest_version);

/// Gives the file's path. Its name comes from its content, so no other case is overwritten.
std::filesystem::path save_case(const std::filesystem::path& directory, const Finding& finding,
                                const ImplementationSpec& implementation);
SavedCase load_case(const std::filesystem::path& file);

}  // namespace qc

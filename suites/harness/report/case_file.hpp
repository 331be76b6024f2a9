// A failing case on disk. docs/formats.md describes the format.
#pragma once

#include <filesystem>
#include <string>

#include "suites/harness/report/results.hpp"

namespace qc {

struct SavedCase {
  std::string property;
  Params params;
  ImplementationSpec implementation;
};

/// Gives the file's path. Its name comes from its content, so no other case is overwritten.
std::filesystem::path save_case(const std::filesystem::path& directory, const Finding& finding,
                                const ImplementationSpec& implementation);
SavedCase load_case(const std::filesystem::path& file);

/// The shell command that runs a saved case on this implementation, with its options.
std::string replay_command(const std::filesystem::path& file, const ImplementationSpec& spec);
/// Those options, each after a space.
std::string options_for(const ImplementationSpec& spec);

}  // namespace qc

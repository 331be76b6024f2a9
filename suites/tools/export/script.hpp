// A recording as the statements of a test, and the data that they read.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "suites/tools/export/code.hpp"
#include "suites/tools/export/recording.hpp"

namespace qc {

struct Script {
  /// What one worker is sent, and held to.
  struct Part {
    ImplementationSpec spec;
    Code statements;
  };

  std::vector<Part> parts;
  /// By the name that the statements have for each.
  std::map<std::string, TensorMap> files;
  std::map<std::string, std::filesystem::path> checkpoints;
};

/// Throws InputError if a test could not judge all that the case did, or would judge nothing.
Script script_of(const Recording& recording, const Implementation& implementation);

}  // namespace qc

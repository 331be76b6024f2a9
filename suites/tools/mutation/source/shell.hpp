#pragma once

#include <filesystem>
#include <string>

namespace qc {

struct ShellResult {
  bool succeeded;
  /// Standard output and error together.
  std::string printed;
};

/// Throws InputError if a signal ends the command, since that says nothing about its input.
ShellResult run_shell(const std::string& command, const std::filesystem::path& directory);

}  // namespace qc

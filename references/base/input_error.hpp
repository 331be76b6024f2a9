#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>

namespace qc {

/// An argument or a file that cannot be used. The command prints it and exits 2.
class InputError : public std::runtime_error {
 public:
  explicit InputError(const std::string& cause) : std::runtime_error(cause) {}
  InputError(const std::filesystem::path& file, const std::string& cause)
      : std::runtime_error(file.string() + ": " + cause) {}
};

}  // namespace qc

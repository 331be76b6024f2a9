// Where quantcheck's other files are. All are found from the running program, so a tree can move.
#pragma once

#include <filesystem>

namespace qc {

inline std::filesystem::path install_prefix() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
}

/// The worker and the plug-ins that come with quantcheck.
inline std::filesystem::path library_directory() {
  return install_prefix() / "lib" / "quantcheck";
}

/// The stand-in for the HIP runtime, in which the interpreter is.
inline std::filesystem::path interpreter_library() {
  return library_directory() / "hip" / "libquantcheck-hip.so";
}

/// Bug records.
inline std::filesystem::path data_directory() {
  return install_prefix() / "share" / "quantcheck";
}

}  // namespace qc

#include "suites/harness/worker/installation.hpp"

namespace qc {
namespace {

std::filesystem::path prefix() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
}

}  // namespace

std::filesystem::path library_directory() {
  return prefix() / "lib" / "quantcheck";
}

std::filesystem::path data_directory() {
  return prefix() / "share" / "quantcheck";
}

}  // namespace qc

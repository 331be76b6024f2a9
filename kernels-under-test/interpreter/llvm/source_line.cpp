#include "interpreter/llvm/source_line.hpp"

#include <cerrno>
#include <cstdlib>
#include <sstream>

#include <cxxabi.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

namespace interpreter {
namespace {

/// A file with no name.
class MemoryFile {
 public:
  MemoryFile() : descriptor_(memfd_create("quantcheck", MFD_CLOEXEC)) {}
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

/// What the symbolizer prints: a line for each inlined call, innermost first.
std::string symbolize(const char* program, std::string_view code_object, u64 address) {
  const MemoryFile input, output;
  if (write(input.descriptor(), code_object.data(), code_object.size()) < 0) return "";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  const std::string place = hex(address);
  const char* arguments[] = {program,
                             "--obj=/proc/self/fd/0",
                             "--functions=none",
                             "--no-debuginfod",
                             "--output-style=GNU",
                             place.c_str(),
                             nullptr};
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, program, &actions, nullptr, const_cast<char**>(arguments), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return "";
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
  char text[8192];
  const ssize_t size = pread(output.descriptor(), text, sizeof text, 0);
  return size > 0 ? std::string(text, size) : "";
}

}  // namespace

std::string demangled(const std::string& name) {
  if (!name.starts_with("_Z")) return name;
  char* text = abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr);
  std::string result = text != nullptr ? text : name;
  std::free(text);
  return result;
}

std::string source_line(std::string_view code_object, u64 address) {
  if (!contains(code_object, ".debug_line")) return "";
  std::string printed = symbolize("llvm-symbolizer-22", code_object, address);
  if (printed.empty()) printed = symbolize("llvm-symbolizer", code_object, address);
  std::istringstream lines(printed);
  std::string result;
  for (std::string line; std::getline(lines, line);) {
    line = line.substr(0, line.find(" (discriminator"));
    if (line.empty() || line.starts_with("??") || line.ends_with(":0")) continue;
    result.append(result.empty() ? "" : ", inlined at ").append(line);
  }
  return result;
}

}  // namespace interpreter

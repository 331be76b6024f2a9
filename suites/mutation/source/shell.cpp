#include "suites/mutation/source/shell.hpp"

#include <array>
#include <cstdio>
#include <cstring>

#include <fmt/core.h>
#include <sys/wait.h>

#include "references/formats/input_error.hpp"

namespace qc {

ShellResult run_shell(const std::string& command, const std::filesystem::path& directory) {
  const std::string script = fmt::format("exec </dev/null 2>&1; cd {} || exit\n{}",
                                         shell_quoted(directory.string()), command);
  // NOLINTNEXTLINE(bugprone-command-processor): running the user's build command is the purpose.
  std::FILE* pipe = ::popen(script.c_str(), "re");
  if (pipe == nullptr)
    throw InputError(fmt::format("the shell cannot be started: {}", std::strerror(errno)));
  std::string printed;
  std::array<char, 1 << 14> chunk;
  while (const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), pipe))
    printed.append(chunk.data(), count);
  const int status = ::pclose(pipe);
  if (WIFSIGNALED(status))
    throw InputError(fmt::format("`{}` died of signal {}", command, WTERMSIG(status)));
  return {status == 0, printed};
}

std::string shell_quoted(std::string_view word) {
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

}  // namespace qc

#include "suites/tools/mutation/source/shell.hpp"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <tuple>

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "references/base/files.hpp"
#include "references/base/input_error.hpp"
#include "suites/harness/report/printable.hpp"

namespace qc {

ShellResult run_shell(const std::string& command, const std::filesystem::path& directory) {
  // A pipe would break when this process is killed, and end a build before it has cleaned up.
  const Descriptor log(::memfd_create("quantcheck-shell", MFD_CLOEXEC));
  const std::string script =
      fmt::format("exec </dev/null >>/proc/{}/fd/{} 2>&1; cd {} || exit\n{}", ::getpid(),
                  log.number(), shell_word(directory.string()), command);
  // NOLINTNEXTLINE(bugprone-command-processor): running the user's build command is the purpose.
  std::FILE* shell = log.number() < 0 ? nullptr : ::popen(script.c_str(), "re");
  if (shell == nullptr)
    throw InputError(fmt::format("the shell cannot be started: {}", std::strerror(errno)));
  const int status = ::pclose(shell);
  if (WIFSIGNALED(status))
    throw InputError(fmt::format("`{}` died of signal {}", command, WTERMSIG(status)));
  std::string printed(::lseek(log.number(), 0, SEEK_END), '\0');
  std::ignore = ::pread(log.number(), printed.data(), printed.size(), 0);
  return {status == 0, printed};
}

}  // namespace qc

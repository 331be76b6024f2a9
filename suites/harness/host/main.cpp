// The process in which a C plug-in runs: worker LIBRARY [NAME=VALUE]...

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <span>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "suites/harness/host/plugin_host.hpp"
#include "suites/harness/worker/protocol.hpp"

namespace {

void serve(std::span<char*> arguments) {
  qc::Settings options;
  for (const std::string_view option : arguments.subspan(2)) {
    const std::size_t equals = option.find('=');
    options.emplace(option.substr(0, equals), option.substr(equals + 1));
  }
  std::FILE* requests = ::fdopen(qc::protocol::kSocketDescriptor, "r");
  std::FILE* replies = ::fdopen(qc::protocol::kSocketDescriptor, "w");
  const auto send = [&](const qc::Json& message) {
    std::fprintf(replies, "%s\n", qc::compact(message).c_str());
    std::fflush(replies);
  };

  qc::PluginHost host(std::move(options), qc::protocol::kArenaDescriptor);
  send(host.start(arguments[1]));
  char* line = nullptr;
  for (std::size_t capacity = 0; ::getline(&line, &capacity, requests) > 0;) {
    send(host.answer(qc::JsonView::parse(line, "the runner's request")));
  }
  std::free(line);
}

}  // namespace

int main(int argc, char** argv) {
  // The socket is not for the plug-in's own children, who would keep it open after a crash.
  if (argc < 2 || ::fcntl(qc::protocol::kSocketDescriptor, F_SETFD, FD_CLOEXEC) != 0) {
    std::fputs("This program is started by quantcheck.\n", stderr);
    return 2;
  }
  // A plug-in that hangs must not outlive the run, and shrinking a crash must not fill the disk.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_files{0, 0};
  ::setrlimit(RLIMIT_CORE, &no_core_files);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);

  try {
    serve({argv, static_cast<std::size_t>(argc)});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}

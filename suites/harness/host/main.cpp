// The process in which a C plug-in runs: worker LIBRARY [NAME=VALUE]...

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <quantcheck/plugin.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "references/base/json.hpp"
#include "references/base/lookup.hpp"
#include "suites/harness/contract/declaration.hpp"
#include "suites/harness/host/interpreter.hpp"
#include "suites/harness/host/plugin_call.hpp"
#include "suites/harness/worker/arena.hpp"
#include "suites/harness/worker/protocol.hpp"

namespace qc {
namespace {

/// The worker's side of the C interface: it turns messages into calls of a plug-in.
class PluginHost : private qc_registry {
 public:
  PluginHost(Settings options, int arena_descriptor);

  /// Loads the plug-in, and gives the first message: its declaration, or why it cannot run.
  /// `binding` is RTLD_NOW or RTLD_LAZY.
  Json start(const std::string& library, int binding);
  Json answer(const JsonView& request);

 private:
  static PluginHost& of(qc_registry* registry) { return *static_cast<PluginHost*>(registry); }
  qc_status load(const std::string& library, int binding);
  qc_status stop_with(qc_status status, const std::string& message);

  Settings options_;
  std::set<std::string> options_asked_for_;
  Arena arena_;
  std::map<std::string, qc_operation> operations_;
  Settings declarations_;
  std::string message_;
  /// Handle n is element n - 1.
  std::vector<std::shared_ptr<void>> states_;
};

PluginHost::PluginHost(Settings options, int arena_descriptor)
    : qc_registry{sizeof(qc_registry)}, options_(std::move(options)), arena_(arena_descriptor) {
  offer = [](qc_registry* registry, const char* name, qc_operation operation) {
    of(registry).operations_[name] = operation;
  };
  declare = [](qc_registry* registry, const char* key, const char* value) {
    of(registry).declarations_[key] = value;
  };
  option = [](qc_registry* registry, const char* name, const char* fallback) {
    PluginHost& host = of(registry);
    host.options_asked_for_.insert(name);
    const auto found = host.options_.find(name);
    return found == host.options_.end() ? fallback : found->second.c_str();
  };
  refuse = [](qc_registry* registry, const char* reason) {
    return of(registry).stop_with(QC_REFUSED, reason);
  };
  fail = [](qc_registry* registry, const char* reason) {
    return of(registry).stop_with(QC_ERROR, reason);
  };
}

Json PluginHost::start(const std::string& library, int binding) {
  const qc_status status = load(library, binding);
  Json names = Json::array();
  for (const auto& [name, operation] : operations_) names.push_back(name);
  return merged(status_message(status, message_),
                {{"operations", names}, {"declarations", declarations_}});
}

Json PluginHost::answer(const JsonView& request) {
  const std::string name = request["operation"].text();
  if (name == protocol::kReleaseOperation) {
    states_.clear();
    return status_message(QC_OK, "");
  }
  if (!operations_.contains(name)) return status_message(QC_ERROR, name + " is not offered");

  const Index handle = request["handle"].integer();
  PluginCall call(request, arena_, handle == 0 ? nullptr : states_.at(handle - 1).get());
  Json reply = call.run(operations_.at(name));
  if (call.kept()) {
    states_.push_back(call.kept());
    reply["handle"] = std::ssize(states_);
  }
  return reply;
}

qc_status PluginHost::load(const std::string& library, int binding) {
  void* loaded = ::dlopen(library.c_str(), binding | RTLD_LOCAL);
  if (loaded == nullptr) return stop_with(QC_ERROR, ::dlerror());
  auto* entry =
      reinterpret_cast<decltype(&quantcheck_plugin_v1)>(::dlsym(loaded, "quantcheck_plugin_v1"));
  if (entry == nullptr) return stop_with(QC_ERROR, "it does not define quantcheck_plugin_v1");
  if (const qc_status status = entry(this); status != QC_OK) return status;

  for (const auto& [name, value] : options_) {
    if (options_asked_for_.contains(name)) continue;
    const Words known(options_asked_for_.begin(), options_asked_for_.end());
    return stop_with(QC_ERROR,
                     fmt::format("it has no option '{}'; {}", name, hint_for(name, known)));
  }
  return QC_OK;
}

qc_status PluginHost::stop_with(qc_status status, const std::string& message) {
  message_ = message;
  return status;
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void serve(std::span<char*> arguments) {
  Settings options;
  for (const std::string_view option : arguments.subspan(2)) {
    const std::size_t equals = option.find('=');
    options.emplace(option.substr(0, equals), option.substr(equals + 1));
  }
  std::FILE* requests = ::fdopen(protocol::kSocketDescriptor, "r");
  std::FILE* replies = ::fdopen(protocol::kSocketDescriptor, "w");
  const auto send = [&](const Json& message) {
    std::fprintf(replies, "%s\n", compact(message).c_str());
    std::fflush(replies);
  };

  std::optional<Interpreter> interpreter;
  if (const std::string architecture = variable(protocol::kEmulateVariable);
      !architecture.empty()) {
    try {
      interpreter.emplace(variable(protocol::kInterpreterVariable), architecture, send);
    } catch (const InputError& error) {
      return send(status_message(QC_REFUSED, error.what()));
    }
  }
  const auto reply = [&](Json message) {
    if (interpreter) message["instructions"] = interpreter->end_call();
    send(message);
  };

  PluginHost host(std::move(options), protocol::kArenaDescriptor);
  // A plug-in may import HIP functions that the stand-in lacks, and never call them.
  reply(host.start(arguments[1], interpreter ? RTLD_LAZY : RTLD_NOW));
  char* line = nullptr;
  for (std::size_t capacity = 0; ::getline(&line, &capacity, requests) > 0;) {
    reply(host.answer(JsonView::parse(line, "the runner's request")));
  }
  std::free(line);
}

}  // namespace
}  // namespace qc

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
    qc::serve({argv, static_cast<std::size_t>(argc)});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}

#include "suites/harness/host/plugin_host.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include "references/base/lookup.hpp"
#include "suites/harness/host/plugin_call.hpp"
#include "suites/harness/worker/protocol.hpp"

namespace qc {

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

Json PluginHost::start(const std::string& library) {
  const qc_status status = load(library);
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

qc_status PluginHost::load(const std::string& library) {
  void* loaded = ::dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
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

}  // namespace qc

#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include <quantcheck/plugin.h>

#include "references/base/json.hpp"
#include "suites/harness/contract/declaration.hpp"
#include "suites/harness/worker/arena.hpp"

namespace qc {

/// The worker's side of the C interface: it turns messages into calls of a plug-in.
class PluginHost : private qc_registry {
 public:
  PluginHost(Settings options, int arena_descriptor);

  /// Loads the plug-in, and gives the first message: its declaration, or why it cannot run.
  Json start(const std::string& library);
  Json answer(const JsonView& request);

 private:
  static PluginHost& of(qc_registry* registry) { return *static_cast<PluginHost*>(registry); }
  qc_status load(const std::string& library);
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

}  // namespace qc

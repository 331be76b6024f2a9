// The loading.* operations, as calls. docs/operations/loading.md is their contract.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "generators/model/case.hpp"
#include "suites/harness/contract/call.hpp"

namespace qc {

/// Of each module, only the name, the kind and the shards are sent.
Call resolve_call(const std::filesystem::path& checkpoint, std::span<const ModelModule> modules,
                  const LoadRequest& request = {}, Index tp = 1);
Call load_call(const std::filesystem::path& checkpoint, const ModelModule& module,
               const LoadRequest& request, Index tp, Index rank);

/// What an implementation chose for one module.
struct ModuleChoice {
  bool quantized = false;
  /// Empty if it does not say.
  std::string method;
  std::string backend;
};

/// From the reply to resolve_call. Throws Failure if the answer is missing or malformed.
ModuleChoice choice_in(const Reply& reply, const std::string& module);

}  // namespace qc

#include "suites/common/loading_calls.hpp"

#include <sstream>

#include <fmt/core.h>

#include "suites/harness/check/failure.hpp"

namespace qc {
namespace {

constexpr const char* kResolve = "loading.resolve";

std::string line_for(const ModelModule& module) {
  std::string line = module.name + " " + kModuleKindNames(module.kind);
  for (const StoredLinear& shard : module.shards)
    line += fmt::format(" {} {} {}", shard.name, shard.rows, shard.cols);
  return line;
}

Call call_on(const char* operation, const std::filesystem::path& checkpoint,
             const LoadRequest& request, Index tp) {
  Call call(operation);
  call.set("checkpoint", checkpoint.string()).set("tp_size", tp);
  call.set("method", request.method).set("platform", request.platform);
  return call.set("backend", request.backend);
}

}  // namespace

Call resolve_call(const std::filesystem::path& checkpoint, std::span<const ModelModule> modules,
                  const LoadRequest& request, Index tp) {
  std::string lines;
  for (const ModelModule& module : modules) lines.append(line_for(module)).append("\n");
  return call_on(kResolve, checkpoint, request, tp).set("modules", lines);
}

Call load_call(const std::filesystem::path& checkpoint, const ModelModule& module,
               const LoadRequest& request, Index tp, Index rank) {
  return call_on("loading.load", checkpoint, request, tp)
      .set("module", line_for(module))
      .set("tp_rank", rank);
}

ModuleChoice choice_in(const Reply& reply, const std::string& module) {
  const auto fact = reply.facts.find(module);
  if (fact == reply.facts.end())
    throw Failure(FailureKind::kError, kResolve, "the reply has no fact named " + module);
  ModuleChoice choice;
  std::string answer;
  std::istringstream(fact->second) >> answer >> choice.method >> choice.backend;
  if (answer != "quantized" && answer != "float") {
    throw Failure(FailureKind::kError, kResolve,
                  fmt::format("the fact for {} is '{}', and must begin with quantized or float",
                              module, fact->second));
  }
  choice.quantized = answer == "quantized";
  return choice;
}

}  // namespace qc

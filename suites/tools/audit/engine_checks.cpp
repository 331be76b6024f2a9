#include <algorithm>
#include <map>
#include <tuple>

#include <fmt/core.h>

#include "references/base/limits.hpp"
#include "suites/common/loading_calls.hpp"
#include "suites/harness/check/failure.hpp"
#include "suites/tools/audit/checks.hpp"

namespace qc::audit {
namespace {

using Shards = std::vector<const Module*>;

/// Engines build routers, heads and draft layers in ways of their own, or not at all.
bool is_asked_about(const Module& module) {
  const Place& place = module.place;
  return module.storage != Storage::kNothing && place.region != Region::kDraft &&
         (place.role == Role::kProjection || place.role == Role::kLinear) &&
         place.split != Split::kUnknown;
}

/// Experts by number, and within one, or within a fused module, the order in which engines join.
auto order_of(const Module* shard) {
  constexpr std::string_view kOrder =
      " q_proj k_proj v_proj gate_up_proj gate_proj up_proj down_proj w1 w3 w2 "
      "q_a_proj kv_a_proj_with_mqa in_proj_qkv in_proj_z in_proj_b in_proj_a ";
  const std::string_view name = shard->name();
  const std::string_view parent = name.substr(0, name.rfind('.'));
  return std::tuple(parent.size(), parent, kOrder.find(fmt::format(" {} ", last_segment(name))));
}

ModuleKind kind_of(const Place& place) {
  if (place.of_experts) return ModuleKind::kExperts;
  if (place.parts == 3) return ModuleKind::kQkv;
  if (place.split == Split::kNothing) return ModuleKind::kReplicated;
  return place.split == Split::kInputs ? ModuleKind::kRow : ModuleKind::kColumn;
}

/// The size of the module's matrix, with zero where the headers do not tell.
MatrixSize size_of(const Model& model, const Module& module) {
  const Scheme as_float;
  const Scheme* scheme = module.storage == Storage::kFloat ? &as_float : module.scheme();
  std::optional<MatrixSize> size = scheme == nullptr ? std::nullopt : Slice(module, *scheme).size();
  if (!size) size = model.usual_size(module);
  return size.value_or(MatrixSize{});
}

bool is_stacked(const Module& module) {
  return module.place.of_experts && module.name().rfind('.') == module.place.fusion->name.size();
}

/// An engine is told of each expert's projections, even where the checkpoint stacks them.
std::vector<StoredLinear> unstacked(const ModelModule& stacked, Index experts) {
  std::vector<StoredLinear> shards;
  for (Index expert = 0; expert < experts; ++expert) {
    const auto add = [&](std::string_view projection, Index rows, Index cols) {
      shards.push_back({fmt::format("{}.{}.{}", stacked.name, expert, projection), rows, cols});
    };
    for (const auto& [name, rows, cols] : stacked.shards) {
      if (last_segment(name) == "gate_up_proj") {
        add("gate_proj", rows / 2, cols);
        add("up_proj", rows / 2, cols);
      } else {
        add(last_segment(name), rows, cols);
      }
    }
  }
  return shards;
}

ModelModule engine_module(const Model& model, const std::string& name, Shards& shards) {
  std::ranges::sort(shards, {}, order_of);
  ModelModule module{name, kind_of(shards.front()->place)};
  for (const Module* shard : shards) {
    const MatrixSize size = size_of(model, *shard);
    module.shards.push_back({shard->name(), size.rows, size.cols});
  }
  if (is_stacked(*shards.front())) module.shards = unstacked(module, model.architecture.experts());
  return module;
}

void compare(const std::string& engine, const std::string& name, const Shards& shards,
             bool quantized, Findings& findings) {
  const Storage misread = quantized ? Storage::kFloat : Storage::kPacked;
  const auto first = std::ranges::find(shards, misread, &Module::storage);
  if (first == shards.end()) return;
  findings.error("engine", (*first)->name(),
                 fmt::format("{} would load {} as {}, but on disk it is {} ({}).", engine, name,
                             quantized ? "quantized" : "float", quantized ? "float" : "quantized",
                             describe(*(*first)->weights())));
}

}  // namespace

void check_engine(const Model& model, const std::filesystem::path& checkpoint,
                  Implementation& engine, Findings& findings) {
  const std::string& engine_name = engine.spec().name;
  if (!engine.declaration().offers("loading.resolve")) {
    throw InputError(
        engine_name,
        "does not offer loading.resolve, so it cannot be asked what it would quantize");
  }
  if (const Index experts = model.architecture.experts();
      experts * std::ranges::count_if(model.modules, is_stacked) > limits::kAssumedModules) {
    throw InputError(checkpoint,
                     fmt::format("has {} experts a layer, which is past the limit of {} modules",
                                 experts, limits::kAssumedModules));
  }
  std::map<std::string, Shards> fused;
  for (const Module& module : model.modules) {
    if (is_asked_about(module))
      fused[module.place.fusion ? module.place.fusion->name : module.name()].push_back(&module);
  }
  if (fused.empty()) {
    findings.not_checked(engine_name +
                         " was not asked: there are no linear modules on disk to compare with.");
    return;
  }
  std::vector<ModelModule> modules;
  modules.reserve(fused.size());
  for (auto& [name, shards] : fused) modules.push_back(engine_module(model, name, shards));

  try {
    const Reply reply = engine.invoke(
        resolve_call(std::filesystem::absolute(checkpoint), modules, {}, model.ranks.tp));
    std::vector<std::string> unanswered;
    for (const auto& [name, shards] : fused) {
      if (reply.facts.contains(name)) {
        compare(engine_name, name, shards, choice_in(reply, name).quantized, findings);
      } else {
        unanswered.push_back(name);
      }
    }
    if (!unanswered.empty()) {
      findings.not_checked(
          fmt::format("{} builds no module for {}.", engine_name, some_of(unanswered)));
    }
  } catch (const Failure& failure) {
    findings.error("engine", "",
                   fmt::format("{} would not load this checkpoint ({}): {}", engine_name,
                               kFailureNames(failure.kind), failure.what()));
  }
}

}  // namespace qc::audit

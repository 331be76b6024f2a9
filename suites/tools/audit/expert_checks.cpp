#include <algorithm>

#include <fmt/core.h>

#include "suites/tools/audit/layer_survey.hpp"

namespace qc::audit {
namespace {

bool is_router(std::string_view name, const Module& module) {
  if (mentions(name, "expert") || mentions(name, "norm")) return false;
  return mentions(name, "rout") || mentions(name, "gating") || name.ends_with("gate") ||
         module.place.role == Role::kRouter || mentions(name, "gate.");
}

/// The tensors of a module that have a first dimension for experts.
std::vector<const StoredTensor*> stacks_of(std::string_view name, const Module& module) {
  std::vector<const StoredTensor*> stacks;
  const bool may_stack = name.ends_with("experts") || mentions(name, "experts.") ||
                         mentions(name, "moe.") || mentions(name, "switch_mlp.");
  if (!may_stack || mentions(name, "share") || without_numbers(name) != name) return stacks;
  for (const StoredTensor& tensor : module.stored.tensors) {
    const bool is_weights = module.weights() == nullptr || module.weights() == &tensor;
    if (is_weights && tensor.header && tensor.header->shape.size() > 2) stacks.push_back(&tensor);
  }
  return stacks;
}

class ExpertCheck : LayerCheck {
 public:
  using LayerCheck::LayerCheck;

  bool run() {
    std::optional<std::string_view> block;
    bool routed = false;
    std::optional<std::string_view> sized_router;
    for (const auto& [name, module] : layer_.modules) {
      const std::vector<const StoredTensor*> stacks = stacks_of(name, *module);
      for (const StoredTensor* stack : stacks) check_stack(*module, *stack);
      const bool is_expert = !stacks.empty() || mentions(name, "switch_mlp") ||
                             (mentions(name, "experts") && !mentions(name, "share")) ||
                             module->place.of_experts;
      if (is_expert && !block) block = name.substr(0, name.find('.'));
      routed = routed || is_router(name, *module) ||
               (module->place.role == Role::kUnknown && !is_expert && has_row_per_expert(*module));
      if (is_router(name, *module) && has_row_per_expert(*module)) sized_router = name;
    }
    for (const auto& [name, children] : layer_.blocks) {
      if (last_segment(name) == "experts") check_numbered_experts(name, children);
    }

    const bool promised = survey_.is_usual && architecture_.has_experts_in(layer_.number);
    const std::string_view usual = survey_.is_usual ? architecture_.family()->moe_block : "";
    if (!block && promised) {
      missing(path_of(usual, "experts"), "The config gives this layer experts");
    } else if (!block && sized_router && !has_other_stacks()) {
      const std::size_t dot = sized_router->find('.');
      missing(path_of(sized_router->substr(0, dot == std::string_view::npos ? 0 : dot), "experts"),
              "The layer has a router");
    }
    if ((block || promised) && !routed && architecture_.experts() > 1) {
      const ModelFamily* family = architecture_.family();
      const std::string_view router = family == nullptr ? "gate" : family->router_module;
      missing(block == "experts" ? "router" : path_of(block.value_or(usual), router),
              "The layer's experts need a router");
    }
    if (promised) check_shared_expert(block.value_or(usual));
    if (block && !survey_.is_usual) check_shared_expert_of_others();
    if (block && routed) check_choice_bias(*block);
    return block || promised || sized_router;
  }

 private:
  bool has_row_per_expert(const Module& module) const {
    return architecture_.experts() > 1 &&
           std::ranges::any_of(module.stored.tensors, [&](const StoredTensor& tensor) {
             return tensor.header && tensor.header->shape.size() == 2 &&
                    tensor.header->shape.front() == architecture_.experts();
           });
  }

  /// Experts under names that are not known would be numbered, or stacked.
  bool has_other_stacks() const {
    return std::ranges::any_of(layer_.modules, [&](const auto& named) {
      const auto is_stack = [&](const StoredTensor& tensor) {
        return tensor.header && tensor.header->shape.size() > 2 &&
               tensor.header->shape.front() == architecture_.experts();
      };
      return without_numbers(named.first) != named.first ||
             std::ranges::any_of(named.second->stored.tensors, is_stack);
    });
  }

  void check_stack(const Module& module, const StoredTensor& stack) {
    const Index held = stack.header->shape.front();
    const Index stated = architecture_.experts();
    // Some architectures stack their shared experts after the routed ones.
    if (stated == 0 || held == stated || (held > stated && !survey_.is_usual)) return;
    findings_.error("misshapen-tensor", module.name(),
                    fmt::format("Its {}, which is {} experts, but the config has {}.",
                                describe(stack), held, stated),
                    "experts");
  }

  void check_numbered_experts(std::string_view block, const Names& children) {
    std::set<Index> numbers;
    for (const std::string_view child : children) {
      if (const std::optional<Index> number = number_in(child)) numbers.insert(*number);
    }
    if (numbers.empty()) return;
    const Index stated = architecture_.experts();
    const Index count = stated > 0 ? stated : *numbers.rbegin() + 1;
    const std::vector<Range> gaps = gaps_in(numbers, count);
    for (const Range gap : gaps) {
      survey_.report_missing(
          layer_, fmt::format("{}.{}", block, gap.first),
          fmt::format("{}, of the layer's {}.", absent_runs("expert", gaps), count), findings_);
    }
    if (const auto extra = numbers.lower_bound(count); extra != numbers.end() && survey_.is_usual) {
      findings_.error(
          "unknown-name", fmt::format("{}.{}.{}", layer_.name, block, *extra),
          fmt::format("The config has {} experts, so engines have no place for this one.", count),
          "experts");
    }
  }

  void check_shared_expert(std::string_view block) {
    const SharedExpertRule& shared = architecture_.family()->shared;
    if (shared.module.empty() || !architecture_.has_shared_experts()) return;
    if (!layer_.children_of(block).contains(shared.module))
      missing(path_of(block, shared.module), "The config gives this layer a shared expert");
    if (shared.gated && !layer_.children_of(block).contains("shared_expert_gate"))
      missing(path_of(block, "shared_expert_gate"), "The shared expert needs it");
  }

  /// An architecture that is not known shows in its other layers what it calls the shared expert.
  void check_shared_expert_of_others() {
    const auto is_shared = [](std::string_view name) {
      return name.starts_with("share") && !name.ends_with("gate");
    };
    if (layer_.number >= std::ssize(survey_.model.plan.layers) ||
        !survey_.model.plan.layers[layer_.number].has(Block::kShared))
      return;
    for (const auto& [block, children] : survey_.children_anywhere) {
      const auto shared = std::ranges::find_if(children, is_shared);
      if (shared == children.end()) continue;
      if (!layer_.children_of(block).contains(*shared))
        missing(path_of(block, *shared), "The config gives this layer a shared expert");
      return;
    }
    findings_.add(
        {.severity = Severity::kWarning,
         .check = "missing-module",
         .module = layer_.name,
         .message = "The config gives this layer a shared expert, but no module is named like one.",
         .cause = "shared expert"});
  }

  /// A quantizer that saves only parameters drops it, and the model then loads and routes wrongly.
  void check_choice_bias(std::string_view block) {
    const JsonView method = architecture_.settings()["topk_method"];
    if (!survey_.is_usual || !method.is_text() || method.text() != "noaux_tc") return;
    const std::string bias = "e_score_correction_bias";
    const auto has_bias = [&](const auto& named) {
      return named.second->stored.find(bias) != nullptr;
    };
    if (architecture_.family()->moe_block != "mlp" || std::ranges::any_of(layer_.modules, has_bias))
      return;
    findings_.error(
        "missing-tensor", path_of(layer_.name, path_of(block, "gate")),
        fmt::format("It has no {}, but topk_method is noaux_tc, which chooses experts by it.",
                    bias),
        bias);
  }
};

}  // namespace

bool check_experts(const LayerSurvey& survey, const Layer& layer, Findings& findings) {
  return ExpertCheck(survey, layer, findings).run();
}

}  // namespace qc::audit

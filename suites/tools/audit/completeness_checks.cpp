// A known architecture says what each layer has. Of any other, only what follows from the config's
// counts, and from what the layers do have, is asked.

#include <algorithm>
#include <charconv>
#include <map>

#include <fmt/core.h>

#include "suites/tools/audit/checks.hpp"
#include "suites/tools/audit/needs.hpp"

namespace qc::audit {
namespace {

/// A layer, as the names on disk lay it out. Only modules that have weights count. Its names are
/// views of the Model's.
struct Layer {
  /// By their names within the layer, such as "mlp.experts.3.up_proj".
  std::vector<std::pair<std::string_view, const Module*>> modules;
  /// Each parent's children: "mlp" has "gate" and "experts". The layer itself is "".
  std::map<std::string_view, Names> blocks;

  /// Empty if there is no such block.
  const Names& children_of(std::string_view block) const {
    static const Names none;
    const auto found = blocks.find(block);
    return found == blocks.end() ? none : found->second;
  }
};

struct LayerStack {
  /// Such as "model.layers". Empty if no name has a layer's number.
  std::string_view name;
  std::map<Index, Layer> layers;
  /// Other modules have layers too, and the config's number of layers does not tell which is meant.
  bool in_doubt = false;
  /// The language model's modules that are in no layer.
  std::vector<const Module*> outside;
};

/// Nothing unless the whole segment is a number.
std::optional<Index> number_in(std::string_view segment) {
  std::uint32_t number = 0;
  const auto [stop, error] = std::from_chars(segment.begin(), segment.end(), number);
  return error == std::errc() && stop == segment.end() ? std::optional<Index>(number)
                                                       : std::nullopt;
}

/// A bias or a cache scale that is left over is not the module. Tensors under other names may be
/// weights in a format that is not known, and check_tensors() reports codes that are lost.
bool has_weights(const Module& module) {
  if (module.weights() != nullptr || module.has_lost_its_codes()) return true;
  return std::ranges::any_of(module.stored.tensors, [](const StoredTensor& tensor) {
    return !tensor.ending.ends_with("bias") && tensor.ending.find("scale") == std::string::npos;
  });
}

struct LayerPath {
  std::string_view stack;
  Index number = 0;
  std::string_view rest;
};

std::optional<LayerPath> layer_path_of(std::string_view name) {
  static const Names stacks{"layers", "layer", "blocks", "block", "h"};
  for (std::size_t dot = name.find('.'); dot != std::string_view::npos;
       dot = name.find('.', dot + 1)) {
    const std::size_t end = std::min(name.find('.', dot + 1), name.size());
    const std::optional<Index> number = number_in(name.substr(dot + 1, end - dot - 1));
    if (number && stacks.contains(last_segment(name.substr(0, dot))))
      return LayerPath{name.substr(0, dot), *number, name.substr(std::min(end + 1, name.size()))};
  }
  return std::nullopt;
}

void add_to(Layer& layer, std::string_view name, const Module& module) {
  layer.modules.emplace_back(name, &module);
  // Real modules lie a few levels deep. The limit keeps the work small for any name.
  constexpr int kDeepest = 6;
  std::size_t start = 0;
  for (int depth = 0; depth < kDeepest && start < name.size(); ++depth) {
    const std::size_t end = std::min(name.find('.', start), name.size());
    layer.blocks[name.substr(0, start == 0 ? 0 : start - 1)].insert(
        name.substr(start, end - start));
    start = end + 1;
  }
}

LayerStack language_layers(const Model& model) {
  LayerStack result;
  std::map<std::string_view, std::map<Index, Layer>> stacks;
  std::map<std::string_view, Index> sizes;
  for (const Module& module : model.modules) {
    if (module.place.region != Region::kText || !has_weights(module)) continue;
    if (const std::optional<LayerPath> path = layer_path_of(module.name())) {
      add_to(stacks[path->stack][path->number], path->rest, module);
      ++sizes[path->stack];
    } else {
      result.outside.push_back(&module);
    }
  }
  if (stacks.empty()) return result;

  // An encoder or a codec may have layers too.
  const auto fits = [&](const auto& stack) {
    return stack.second.rbegin()->first + 1 == model.architecture.layers();
  };
  const auto best = std::ranges::max_element(
      stacks, {}, [&](const auto& stack) { return std::pair(fits(stack), sizes[stack.first]); });
  result.in_doubt = stacks.size() > 1 && !fits(*best);
  result.name = best->first;
  result.layers = std::move(best->second);
  return result;
}

/// Attention, and what hybrid models put in its place.
const Words kMixers{"self_attn", "attn",  "attention",  "self_attention",
                    "mixer",     "mamba", "linear_attn"};
const Words kFeedForwards{"mlp", "feed_forward", "ffn", "block_sparse_moe", "moe", "mixer"};

const Needs& mixer_needs() {
  static const Words outputs{"o_proj", "out_proj",    "dense",      "wo", "c_proj",
                             "proj",   "output",      "o_a_proj",   "Wo", "o",
                             "out",    "output_proj", "linear_proj"};
  static const Words queries{"q_proj", "q_b_proj", "qkv_proj", "q_gate_proj"};
  static const Needs needs{
      {{"q_proj"}, outputs},
      {{"qkv_proj"}, outputs},
      {{"q_b_proj"}, outputs},
      {{"q_gate_proj"}, outputs},
      {{"W_pack"}, outputs},
      {{"k_proj", "v_proj"}, queries},
      {{"q_proj", "v_proj"}, {"k_proj"}},
      {{"q_a_proj"}, {"q_b_proj", "q_gate_proj"}},
      {{"q_b_proj"}, {"q_a_proj", "fused_qkv_a_proj"}},
      {{"kv_a_proj_with_mqa"}, {"kv_b_proj", "k_b_proj", "embed_q"}},
      {{"kv_a_proj_with_mqa"}, queries},
      {{"kv_b_proj"}, {"kv_a_proj_with_mqa", "kv_a_proj", "fused_qkv_a_proj"}},
      {{"wq", "wk"}, {"wo"}},
      {{"wqkv"}, {"wo"}},
      {{"c_attn"}, {"c_proj"}},
      {{"query_key_value"}, {"dense", "o_proj", "out_proj"}},
      {{"in_proj"}, {"out_proj", "o_proj"}},
      {{"conv1d", "out_proj"}, {"in_proj", "in_proj_qkv", "in_proj_qkvz", "q_proj"}},
  };
  return needs;
}

const Needs& feed_forward_needs() {
  static const Needs needs{
      {{"gate_proj"}, {"up_proj"}},
      {{"up_proj"}, {"down_proj"}},
      {{"gate_up_proj"}, {"down_proj"}},
      {{"down_proj"}, {"up_proj", "gate_up_proj"}},
      {{"w3"}, {"w1"}},
      {{"w1"}, {"w2"}},
      {{"w2"}, {"w1", "w12", "w13"}},
      {{"fc1"}, {"fc2"}},
      {{"fc2"}, {"fc1"}},
      {{"c_fc"}, {"c_proj"}},
      {{"dense_h_to_4h"}, {"dense_4h_to_h"}},
      {{"dense_4h_to_h"}, {"dense_h_to_4h"}},
      {{"input_linear"}, {"output_linear"}},
      {{"output_linear"}, {"input_linear"}},
  };
  return needs;
}

/// Whether a child of a block is known to play a part of its own, and so stands for no other.
bool has_known_part(std::string_view child) {
  static const Names known = [] {
    Names names{"g_proj",  "g_a_proj",  "g_b_proj",  "f_a_proj",  "f_b_proj",   "b_proj", "x_proj",
                "dt_proj", "in_proj_z", "in_proj_a", "in_proj_b", "in_proj_ba", "wv"};
    for (const Needs* needs : {&mixer_needs(), &feed_forward_needs()}) {
      for (const Need& need : *needs) {
        names.insert(need.given.begin(), need.given.end());
        names.insert(need.one_of.begin(), need.one_of.end());
      }
    }
    return names;
  }();
  return known.contains(child);
}

bool mentions(std::string_view name, std::string_view word) {
  return name.find(word) != std::string_view::npos;
}

std::string path_of(std::string_view parent, std::string_view child) {
  return fmt::format("{}{}{}", parent, parent.empty() ? "" : ".", child);
}

bool is_feed_forward(std::string_view block) {
  return std::ranges::count(kFeedForwards, last_segment(block)) != 0 || mentions(block, "expert") ||
         mentions(block, "_mlp");
}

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

class CompletenessCheck {
 public:
  CompletenessCheck(const Model& model, Findings& findings)
      : architecture_(model.architecture), findings_(findings), stack_(language_layers(model)) {
    for (const auto& [number, layer] : stack_.layers) {
      makeups_.insert(layer.children_of(""));
      for (const auto& [block, children] : layer.blocks) {
        children_anywhere_[without_numbers(block)].insert(children.begin(), children.end());
      }
    }
    in_any_layer_ = children_anywhere_[""];
    // Mistral also publishes its models under names of its own.
    is_usual_ = architecture_.has_usual_layers() &&
                has_any(in_any_layer_, {"self_attn", "mlp", "input_layernorm"});
  }

  void run() {
    const bool has_only_ends = architecture_.has_usual_layers() && !stack_.outside.empty() &&
                               std::ranges::none_of(stack_.outside, is_inner_matrix);
    if ((stack_.layers.empty() && !has_only_ends) || (stack_.in_doubt && !is_usual_) ||
        architecture_.may_skip_blocks()) {
      findings_.not_checked(
          "The config and the names of the tensors do not tell which layers there must be, so "
          "missing modules are not looked for.");
      return;
    }
    if (stack_.layers.empty()) stack_.name = "model.layers";
    check_numbers();
    for (const auto& [number, layer] : stack_.layers) {
      if (architecture_.layers() == 0 || number < architecture_.layers())
        check_layer(number, layer);
    }
    if (!is_usual_ && !stack_.layers.empty()) say_what_was_not_found();
    // With no prefix it is a base model or a draft model, which may borrow both.
    if (mentions(stack_.name, ".")) check_ends();
  }

 private:
  static bool is_inner_matrix(const Module* module) {
    return module->place.may_be_linear() && module->place.role != Role::kHead;
  }

  void check_numbers() {
    std::set<Index> numbers;
    for (const auto& [number, layer] : stack_.layers) numbers.insert(number);
    Index count = architecture_.layers();
    if (count == 0) {
      findings_.not_checked("The config gives no number of layers, so the last may be missing.");
      if (!numbers.empty()) count = *numbers.rbegin() + 1;
    }
    for (const Range gap : gaps_in(numbers, count)) {
      findings_.error("missing-module", fmt::format("{}.{}", stack_.name, gap.first),
                      fmt::format("{}, of the model's {}.", absent_run("layer", gap), count));
    }
  }

  void check_layer(Index number, const Layer& layer) {
    layer_name_ = fmt::format("{}.{}", stack_.name, number);
    Names doubtful;
    for (const auto& [name, module] : layer.modules) {
      const std::string_view child = last_segment(name);
      if (child != name && module->weights() != nullptr && module->place.may_be_linear() &&
          module->place.role != Role::kRouter && !has_known_part(child))
        doubtful.insert(name.substr(0, name.rfind('.')));
    }
    for (const auto& [block, children] : layer.blocks)
      check_block(block, children, doubtful.contains(block));
    const bool has_experts = check_experts(number, layer);
    if (is_usual_) {
      check_usual_blocks(number, layer, has_experts);
    } else {
      check_against_other_layers(layer);
    }
  }

  /// `has_stranger`: it has a matrix that may be the missing one under another name.
  void check_block(std::string_view block, const Names& children, bool has_stranger) {
    Needs needs = needs_of(block, children);
    // An output needs an input: the one that the same block has in other layers.
    if (std::ranges::count(kMixers, block) != 0) {
      Words inputs{"q_proj", "q_b_proj",        "q_gate_proj", "qkv_proj",
                   "W_pack", "query_key_value", "in_proj"};
      const Names& anywhere = children_anywhere_.at(std::string(block));
      std::erase_if(inputs, [&](std::string_view input) { return !anywhere.contains(input); });
      for (const std::string_view output : {"o_proj", "out_proj", "dense"}) {
        if (!inputs.empty() && !has_stranger) needs.push_back({{output}, inputs});
      }
    }
    for (const std::string_view name : unmet(needs, children)) {
      if (has_stranger && !children_anywhere_.at(without_numbers(block)).contains(name)) {
        findings_.warn("not-checked", path_of(layer_name_, path_of(block, name)),
                       "It is absent, but a matrix whose name is not known may take its place.");
      } else {
        missing(path_of(block, name), "The rest of its block needs it");
      }
    }
  }

  Needs needs_of(std::string_view block, const Names& children) const {
    // OPT has no block around these two.
    if (block.empty()) return {{{"fc1"}, {"fc2"}}, {{"fc2"}, {"fc1"}}};
    Needs needs;
    if (std::ranges::count(kMixers, block) != 0) {
      if (is_usual_) needs = usual_mixer_needs(block);
      std::ranges::copy(mixer_needs(), std::back_inserter(needs));
      if (!architecture_.takes_keys_for_values())
        needs.push_back({{"q_proj", "k_proj"}, {"v_proj"}});
    }
    // Projections beside the experts lead into and out of a latent space, and have no gate.
    if (!is_feed_forward(block) || children.contains("experts")) return needs;
    std::ranges::copy(feed_forward_needs(), std::back_inserter(needs));
    if (is_usual_ || has_any(children_anywhere_.at(without_numbers(block)), {"gate_proj", "w3"})) {
      needs.push_back({{"up_proj"}, {"gate_proj"}});
      needs.push_back({{"w1"}, {"w3"}});
    }
    return needs;
  }

  Needs usual_mixer_needs(std::string_view block) const {
    if (block == "linear_attn") {
      return {{{"in_proj_ba"}, {"in_proj_qkvz"}},
              {{}, {"in_proj_qkv", "in_proj_qkvz"}},
              {{"in_proj_qkvz"}, {"in_proj_ba"}},
              {{"in_proj_qkv"}, {"in_proj_z"}},
              {{"in_proj_qkv"}, {"in_proj_a"}},
              {{"in_proj_qkv"}, {"in_proj_b"}},
              {{}, {"conv1d"}},
              {{}, {"out_proj"}}};
    }
    if (block != "self_attn") return {};
    if (architecture_.has_latent_attention())
      return {{{}, {"kv_a_proj_with_mqa", "fused_qkv_a_proj"}}};
    return {
        {{}, {"q_proj", "qkv_proj"}}, {{}, {"k_proj", "qkv_proj"}}, {{}, {"v_proj", "qkv_proj"}}};
  }

  /// False if the layer has neither experts nor a router for them.
  bool check_experts(Index number, const Layer& layer) {
    std::optional<std::string_view> block;
    bool routed = false;
    std::optional<std::string_view> sized_router;
    for (const auto& [name, module] : layer.modules) {
      const std::vector<const StoredTensor*> stacks = stacks_of(name, *module);
      for (const StoredTensor* stack : stacks) check_stack(*module, *stack);
      const bool is_expert = !stacks.empty() || mentions(name, "switch_mlp") ||
                             (mentions(name, "experts") && !mentions(name, "share")) ||
                             (mentions(name, "moe.") && module->place.role == Role::kProjection &&
                              !mentions(name, "share"));
      if (is_expert && !block) block = name.substr(0, name.find('.'));
      routed = routed || is_router(name, *module) ||
               (module->place.role == Role::kUnknown && !is_expert && has_row_per_expert(*module));
      if (is_router(name, *module) && has_row_per_expert(*module)) sized_router = name;
    }
    for (const auto& [name, children] : layer.blocks) {
      if (last_segment(name) == "experts") check_numbered_experts(name, children);
    }
    found_experts_ = found_experts_ || block.has_value();

    const bool promised = is_usual_ && architecture_.has_experts_in(number);
    const std::string_view usual = is_usual_ ? architecture_.family()->moe_block : "";
    if (!block && promised) {
      missing(path_of(usual, "experts"), "The config gives this layer experts");
    } else if (!block && sized_router && !has_other_stacks(layer)) {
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
    if (promised) check_shared_expert(layer, block.value_or(usual));
    return block || promised || sized_router;
  }

  bool has_row_per_expert(const Module& module) const {
    return architecture_.experts() > 1 &&
           std::ranges::any_of(module.stored.tensors, [&](const StoredTensor& tensor) {
             return tensor.header && tensor.header->shape.size() == 2 &&
                    tensor.header->shape.front() == architecture_.experts();
           });
  }

  /// Experts under names that are not known would be numbered, or stacked.
  bool has_other_stacks(const Layer& layer) const {
    return std::ranges::any_of(layer.modules, [&](const auto& named) {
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
    if (stated == 0 || held == stated || (held > stated && !is_usual_)) return;
    findings_.error("misshapen-tensor", module.name(),
                    fmt::format("Its {}, which is {} experts, but the config has {}.",
                                describe(stack), held, stated));
  }

  void check_numbered_experts(std::string_view block, const Names& children) {
    std::set<Index> numbers;
    for (const std::string_view child : children) {
      if (const std::optional<Index> number = number_in(child)) numbers.insert(*number);
    }
    if (numbers.empty()) return;
    const Index stated = architecture_.experts();
    const Index count = stated > 0 ? stated : *numbers.rbegin() + 1;
    for (const Range gap : gaps_in(numbers, count)) {
      findings_.error("missing-module", fmt::format("{}.{}.{}", layer_name_, block, gap.first),
                      fmt::format("{}, of the layer's {}.", absent_run("expert", gap), count));
    }
  }

  void check_shared_expert(const Layer& layer, std::string_view block) {
    const SharedExpertRule& shared = architecture_.family()->shared;
    if (shared.module.empty() || !architecture_.has_shared_experts()) return;
    if (!layer.children_of(block).contains(shared.module))
      missing(path_of(block, shared.module), "The config gives this layer a shared expert");
    if (shared.gated && !layer.children_of(block).contains("shared_expert_gate"))
      missing(path_of(block, "shared_expert_gate"), "The shared expert needs it");
  }

  void check_usual_blocks(Index number, const Layer& layer, bool has_experts) {
    const Names& top = layer.children_of("");
    if (!has_any(top, {"self_attn", "linear_attn"})) {
      missing(architecture_.attends_in(number) ? "self_attn" : "linear_attn",
              "Every layer has attention");
    }
    if (!has_experts && !has_any(top, kFeedForwards))
      missing(architecture_.family()->moe_block, "Every layer has a feed-forward block");
    for (const std::string_view norm : {"input_layernorm", "post_attention_layernorm"}) {
      if (in_any_layer_.contains(norm) && !top.contains(norm))
        missing(norm, "Other layers have it");
    }
  }

  /// A hybrid model puts another block in the place of one, or leaves out its norm too.
  void check_against_other_layers(const Layer& layer) {
    const Names& top = layer.children_of("");
    for (const Words* kind : {&kMixers, &kFeedForwards}) {
      if (has_any(top, *kind)) continue;
      for (const std::string_view block : *kind) {
        Names whole = top;
        whole.insert(block);
        if (!makeups_.contains(whole)) continue;
        missing(block, "Layers that are otherwise the same have it");
        if (block == "mixer") return;
        break;
      }
    }
  }

  void say_what_was_not_found() {
    const auto not_found = [&](std::string_view what) {
      findings_.not_checked(fmt::format(
          "No layer has {} under a name that is known, so what is missing there is not found.",
          what));
    };
    if (!has_any(in_any_layer_, kMixers)) not_found("attention");
    if (!has_any(in_any_layer_, kFeedForwards) && !in_any_layer_.contains("fc1") && !found_experts_)
      not_found("a feed-forward block");
    if (architecture_.experts() > 1 && !found_experts_) not_found("the config's experts");
    const auto lacks_gate = [](const auto& block) {
      return is_feed_forward(block.first) && block.second.contains("up_proj") &&
             !has_any(block.second, {"gate_proj", "experts"});
    };
    if (architecture_.uses_silu() && std::ranges::any_of(children_anywhere_, lacks_gate))
      not_found("the gate projection that SiLU usually has");
  }

  void check_ends() {
    const auto has = [&](auto is_it) { return std::ranges::any_of(stack_.outside, is_it); };
    const auto has_role = [&](Role role) {
      return has([&](const Module* module) { return place_of(module->name(), {}).role == role; });
    };
    // In another architecture, any other matrix may be the one.
    if (!is_usual_ && has(is_inner_matrix)) return;
    const std::string_view model = stack_.name.substr(0, stack_.name.rfind('.'));
    const bool may_be_tied = has_role(Role::kHead) && !architecture_.has_own_head();
    if (!has_role(Role::kEmbedding) && !may_be_tied) {
      findings_.error("missing-module", path_of(model, "embed_tokens"),
                      "The checkpoint has no embedding.");
    }
    if (!has_role(Role::kHead) && architecture_.has_own_head()) {
      findings_.error("missing-module", "lm_head",
                      "tie_word_embeddings is false, but the checkpoint has no head.");
    }
  }

  void missing(std::string_view name, std::string_view reason) {
    findings_.error("missing-module", path_of(layer_name_, name),
                    fmt::format("{}, but the checkpoint has no weights for it.", reason));
  }

  const ModelSpec& architecture_;
  Findings& findings_;
  LayerStack stack_;
  /// The architecture is known, and the layers have its names.
  bool is_usual_ = false;
  /// The different sets of children that layers have, and all of those children.
  std::set<Names> makeups_;
  Names in_any_layer_;
  /// For each block, without its numbers, the children that it has in some layer or expert.
  std::map<std::string, Names> children_anywhere_;
  bool found_experts_ = false;
  std::string layer_name_;
};

}  // namespace

void check_completeness(const Model& model, Findings& findings) {
  if (model.evidence != Evidence::kConfig) CompletenessCheck(model, findings).run();
}

}  // namespace qc::audit

#include "generators/model/structure.hpp"

#include <fmt/core.h>

namespace qc {
namespace {

using enum ModuleKind;

/// Adds the modules of one layer or vision block.
struct Adder {
  std::vector<ModelModule>& modules;
  std::string prefix;
  Index layer;
  bool vision = false;

  /// The shards' names are relative to `parent`.
  void fused(std::string_view parent, std::string_view name, ModuleKind kind, Role role,
             std::vector<StoredLinear> shards) const {
    for (StoredLinear& shard : shards)
      shard.name = fmt::format("{}.{}.{}", prefix, parent, shard.name);
    modules.push_back({fmt::format("{}.{}.{}", prefix, parent, name), kind, role, std::move(shards),
                       layer, vision});
  }
  void single(std::string_view parent, ModuleKind kind, Role role,
              const StoredLinear& linear) const {
    fused(parent, linear.name, kind, role, {linear});
  }
};

void add_attention(const Adder& add, const ModelShape& shape) {
  const Index hidden = shape.hidden;
  const Index queries = 2 * shape.width;
  if (shape.family->attention == Attention::kLatent) {
    // Both ranks equal the hidden size. A head has a rotary part and a plain one of equal size.
    add.fused("self_attn", "fused_qkv_a_proj", kReplicated, Role::kAttentionIn,
              {{"q_a_proj", hidden, hidden}, {"kv_a_proj_with_mqa", hidden + kHeadSize, hidden}});
    add.single("self_attn", kColumn, Role::kAttentionIn, {"q_b_proj", 2 * queries, hidden});
    add.single("self_attn", kColumn, Role::kAttentionIn, {"kv_b_proj", 2 * queries, hidden});
  } else {
    add.fused("self_attn", "qkv_proj", kColumn, Role::kAttentionIn,
              {{"q_proj", queries, hidden},
               {"k_proj", shape.width, hidden},
               {"v_proj", shape.width, hidden}});
  }
  add.single("self_attn", kRow, Role::kAttentionOut, {"o_proj", hidden, queries});
}

void add_feed_forward(const Adder& add, const std::string& parent, Role role, Index hidden,
                      Index width) {
  add.fused(parent, "gate_up_proj", kColumn, role,
            {{"gate_proj", width, hidden}, {"up_proj", width, hidden}});
  add.single(parent, kRow, role, {"down_proj", hidden, width});
}

void add_experts(const Adder& add, const ModelShape& shape) {
  const ModelFamily& family = *shape.family;
  const std::string_view block = family.moe_block;
  add.single(block, kReplicated, Role::kRouter,
             {std::string(family.router_module), shape.experts, shape.hidden});

  const auto [gate, up, down] = family.projections;
  std::vector<StoredLinear> shards;
  for (Index expert = 0; expert < shape.experts; ++expert) {
    const auto name = [&](std::string_view projection) {
      return fmt::format("experts.{}.{}", expert, projection);
    };
    shards.push_back({name(gate), shape.expert_width, shape.hidden});
    shards.push_back({name(up), shape.expert_width, shape.hidden});
    shards.push_back({name(down), shape.hidden, shape.expert_width});
  }
  add.fused(block, "experts", kExperts, Role::kExperts, std::move(shards));

  if (family.shared.module.empty()) return;
  const bool gated = family.shared.gated;
  add_feed_forward(add, fmt::format("{}.{}", block, family.shared.module), Role::kSharedExpert,
                   shape.hidden, gated ? shape.width : shape.expert_width);
  if (gated) add.single(block, kReplicated, Role::kRouter, {"shared_expert_gate", 1, shape.hidden});
}

void add_vision_tower(std::vector<ModelModule>& modules, const ModelShape& shape) {
  const Index size = shape.vision_width;
  for (Index block = 0; block < kVisionBlocks; ++block) {
    const Adder add{modules, fmt::format("{}.blocks.{}", kVisionPrefix, block), block, true};
    add.single("attn", kQkv, Role::kAttentionIn, {"qkv", 3 * size, size});
    add.single("attn", kRow, Role::kAttentionOut, {"proj", size, size});
    add.single("mlp", kColumn, Role::kFeedForward, {"linear_fc1", shape.width, size});
    add.single("mlp", kRow, Role::kFeedForward, {"linear_fc2", size, shape.width});
  }
  const Adder add{modules, std::string(kVisionPrefix), -1, true};
  add.single("merger", kColumn, Role::kFeedForward, {"linear_fc1", size, size});
  add.single("merger", kRow, Role::kFeedForward, {"linear_fc2", shape.hidden, size});
}

}  // namespace

std::string ModelShape::layer_name(Index layer) const {
  return fmt::format("{}.layers.{}", family->text_prefix(), layer);
}

std::vector<ModelModule> modules_of(const ModelShape& shape) {
  std::vector<ModelModule> modules;
  if (shape.family->has_vision) add_vision_tower(modules, shape);
  for (Index layer = 0; layer < shape.layers + shape.draft_layers; ++layer) {
    const Adder add{modules, shape.layer_name(layer), layer};
    if (layer >= shape.layers) {
      const std::string name = add.prefix + ".eh_proj";
      modules.push_back(
          {name, kReplicated, Role::kHead, {{name, shape.hidden, 2 * shape.hidden}}, layer});
    }
    add_attention(add, shape);
    if (shape.has_experts_in(layer)) {
      add_experts(add, shape);
    } else {
      add_feed_forward(add, "mlp", Role::kFeedForward, shape.hidden, shape.width);
    }
  }
  modules.push_back({"lm_head", kColumn, Role::kHead, {{"lm_head", kVocabulary, shape.hidden}}});
  return modules;
}

}  // namespace qc

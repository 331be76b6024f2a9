// The whole block, which the implementation loads and routes by itself.

#include "generators/cases/moe/block.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/core.h>

#include "generators/files/checkpoint_writer.hpp"
#include "references/model/families.hpp"
#include "suites/common/generated_layer.hpp"
#include "suites/common/real_size_property.hpp"
#include "suites/moe/block_stand_in.hpp"
#include "suites/moe/properties.hpp"
#include "suites/moe/stage_mistakes.hpp"

namespace qc {
namespace {

/// The declared blocks. Their experts are on one rank, and have float activations.
struct BlockSupport : MoeSupport {
  explicit BlockSupport(const Declaration& declaration)
      : MoeSupport(moe_support(declaration)),
        families(declaration.words("moe.block_families")),
        shared(declaration.words("moe.block_shared")) {
    declaration.require({"moe.block"});
    tp = ep = {1};
    keep_float_activations();
    std::erase_if(layouts, [&](const std::string& layout) {
      const Encoder& encoder = encoder_of(layout);
      return encoder.is_unpacked() || !can_be_judged_in(encoder.schemes.front()) ||
             (encoder.expert_storage == ExpertStorage::kStacked && !takes_family("gpt_oss"));
    });
    if (schemes().empty()) throw Skip("no layout of moe.layouts has float activations");
  }

  bool takes_family(const std::string& id) const { return std::ranges::count(families, id) != 0; }
  /// Beside quantized routed experts.
  bool takes_shared(bool as_floats) const {
    return std::ranges::count(shared, as_floats ? "float" : "quantized") != 0;
  }
  bool fits(const BlockCase& c) const {
    if (!c.well_formed() || !takes_family(c.family) || unsupported(c.layer)) return false;
    if (c.shared_width % size_unit(c.layer.scheme) != 0) return false;
    return c.shared_width == 0 || !c.layer.scheme.quantized() || takes_shared(c.float_shared);
  }

  Words families;
  Words shared;
};

struct WrittenBlock {
  GeneratedBlock generated;
  std::filesystem::path folder;
};

std::shared_ptr<const WrittenBlock> write_block(Trial& trial, BlockCase block_case) {
  block_case.layer = weights_of(block_case.layer);
  // The shared experts count as that many more routed ones.
  MoeCase all = block_case.layer;
  all.experts += ceil_div(block_case.shared_width, all.intermediate);
  return trial.reusable<WrittenBlock>(
      to_string(block_case.params()), room_to_generate(all, true, trial.declaration()),
      [&](const std::filesystem::path& folder) {
        WrittenBlock written{GeneratedBlock(block_case), folder};
        const MoeCheckpoint checkpoint = std::exchange(written.generated.checkpoint, {});
        write_checkpoint(folder, checkpoint.config, checkpoint.tensors, block_case.layer.files);
        return written;
      });
}

void matches_reference(const Params& params, Trial& trial) {
  const Declaration& declaration = trial.declaration();
  const BlockCase block_case = BlockCase::from(params);
  if (!BlockSupport(declaration).fits(block_case))
    throw Skip("not declared: this architecture, scheme or size");

  const auto written = write_block(trial, block_case);
  const auto& [generated, folder] = *written;
  const Numerics numerics = declaration.numerics("moe");
  const std::optional<Tensor> tokens = surely_routed_tokens(block_case, generated.block, numerics);
  if (!tokens) throw Skip("under these numerics, every token is near a tie in the router");

  const Reply reply = trial.invoke(Call("moe.block")
                                       .set("checkpoint", folder.string())
                                       .set("layer", block_case.layer.layer)
                                       .set("block", generated.name)
                                       .input("hidden_states", *tokens)
                                       .output("output", tokens->dtype(), tokens->shape()));
  const Grid<double> x = tokens->to_grid();
  trial.expect_within(reply.outputs.at("output").to_grid(),
                      BlockReference(generated.block, tokens->dtype(), numerics).forward(x),
                      kMoeOutput, block_hypotheses(generated.block, x, tokens->dtype(), numerics));
}

/// Blocks of each declared architecture, with each part that it may have or lack.
class BlockSpace final : public CaseSpace {
 public:
  explicit BlockSpace(const Declaration& declaration)
      : support_(declaration), schemes_(support_.schemes()) {
    for (const std::string& family : support_.families) {
      const auto is_possible = [&](const Scheme& scheme) { return goes_with(family, scheme); };
      if (std::ranges::any_of(schemes_, is_possible)) families_.push_back(family);
    }
    if (families_.empty()) throw Skip("no layout of moe.layouts goes with moe.block_families");
  }

  Params draw() const override {
    return first_drawn([&]() -> std::optional<Params> {
      const BlockCase drawn = draw_any();
      return support_.fits(drawn) ? std::optional(drawn.params()) : std::nullopt;
    });
  }

  std::vector<Params> simpler(const Params& params) const override {
    const BlockCase failing = BlockCase::from(params);
    std::vector<Params> candidates;
    const auto consider = [&](const auto& change) {
      BlockCase candidate = failing;
      change(candidate);
      if (support_.fits(candidate) && candidate.params() != failing.params())
        candidates.push_back(candidate.params());
    };
    const Index unit = support_.size_unit(failing.layer.scheme);
    consider([&](BlockCase& c) { c.layer.hidden = c.layer.intermediate = unit; });
    consider([&](BlockCase& c) { c.shared_width = c.layer.intermediate; });
    consider([](BlockCase& c) { c.layer.tokens = ceil_div(c.layer.tokens, 2); });
    consider([](BlockCase& c) { c.groups = c.top_groups = 1; });
    consider([](BlockCase& c) { c.routed_scaling = 1; });
    consider([](BlockCase& c) { c.renormalize = true; });
    consider([](BlockCase& c) { c.float_shared = false; });
    consider([](BlockCase& c) { c.layer.experts = ceil_div(c.layer.experts, 2); });
    consider([](BlockCase& c) { c.layer.top_k = ceil_div(c.layer.top_k, 2); });
    consider([&](BlockCase& c) { c.layer.scheme = schemes_.front(); });
    return candidates;
  }

  std::vector<std::string> edge_classes() const override {
    Words classes;
    for (const std::string& family : families_) {
      const ModelFamily& model = *find_family(family);
      for (const Edge& edge : kEdges) {
        if (edge.applies(model)) classes.push_back(fmt::format("{}, {}", family, edge.name));
      }
    }
    return classes;
  }

  std::vector<std::string> classify(const Params& params) const override {
    const BlockCase c = BlockCase::from(params);
    Words classes;
    for (const Edge& edge : kEdges) {
      if (edge.applies(*find_family(c.family)) && edge.holds(c))
        classes.push_back(fmt::format("{}, {}", c.family, edge.name));
    }
    return classes;
  }

 private:
  struct Edge {
    std::string_view name;
    bool (*applies)(const ModelFamily&);
    bool (*holds)(const BlockCase&);
  };
  using enum RouterRule::Renormalize;
  static constexpr auto kEdges = std::to_array<Edge>({
      {"renormalized", [](const ModelFamily& f) { return f.router->renormalize != kNever; },
       [](const BlockCase& c) { return c.renormalize && c.layer.top_k > 1 && c.layer.tokens > 8; }},
      {"not renormalized", [](const ModelFamily& f) { return f.router->renormalize != kAlways; },
       [](const BlockCase& c) { return !c.renormalize; }},
      {"scaled", [](const ModelFamily& f) { return f.router->scaling != 0; },
       [](const BlockCase& c) { return c.routed_scaling != 1; }},
      {"in groups", [](const ModelFamily& f) { return f.router->groups > 1; },
       [](const BlockCase& c) { return c.top_groups < c.groups && c.layer.tokens > 8; }},
      {"a wide shared expert", [](const ModelFamily& f) { return !f.shared.module.empty(); },
       [](const BlockCase& c) { return c.shared_width > c.layer.intermediate; }},
  });

  static bool goes_with(const std::string& family, const Scheme& scheme) {
    return MoeCase{scheme}.is_gpt_oss() == find_family(family)->is_gpt_oss();
  }

  BlockCase draw_any() const {
    BlockCase c{.family = choose_from(families_)};
    const ModelFamily& model = *find_family(c.family);
    std::vector<Scheme> schemes = schemes_;
    std::erase_if(schemes, [&](const Scheme& scheme) { return !goes_with(c.family, scheme); });
    MoeCase& layer = c.layer;
    layer.scheme = choose_from(schemes);
    layer.stacked = layer.is_gpt_oss();
    layer.dtype = choose_from(support_.dtypes);
    layer.intermediate = support_.size_unit(layer.scheme);
    layer.hidden = layer.intermediate * choose_between(1, 2);
    layer.experts = choose_from<Index>({4, 8, 12, 16, 32});
    layer.top_k = choose_from<Index>({1, 2, 3, 4, 6});
    layer.tokens = choose_from<Index>({1, 9, 17});
    const RouterRule::Renormalize rule = model.router->renormalize;
    c.renormalize = rule == kAlways || (rule != kNever && one_time_in(2));
    if (model.router->scaling != 0) c.routed_scaling = choose_from<double>({1, 1.5, 2.5});
    if (model.router->groups > 1) c.groups = choose_from<Index>({1, 2, 4});
    c.top_groups = ceil_div(c.groups, 2);
    if (model.shared.module.empty()) return c;
    c.shared_width = layer.intermediate * choose_between(1, 2);
    c.float_shared = layer.scheme.quantized() && one_time_in(3);
    return c;
  }

  BlockSupport support_;
  std::vector<Scheme> schemes_;
  Words families_;
};

}  // namespace

Property moe_block_property() {
  return {
      .id = "moe.block",
      .summary =
          "a whole block, with its own router and shared experts, gives the reference's output",
      .cases = 16,
      .space = [](const Scope& scope) { return std::make_unique<BlockSpace>(scope.declaration); },
      .check = matches_reference};
}

Property moe_real_block_property() {
  const auto resizing = [](const RealSizes& model, const Scope& scope) {
    require_experts(model);
    const BlockSupport support(scope.declaration);
    Resizing result{.shares_seeds = true};
    const MoeCase layer = layer_like(model, support, result.substitutions);
    BlockCase block = block_like(model.block, layer, support.families,
                                 support.size_unit(layer.scheme), result.substitutions);
    block.float_shared = block.shared_width != 0 && !support.takes_shared(false);
    if (block.float_shared) result.substitutions.emplace_back("the shared expert is float");
    // No token can be left out of the reference, so batches stay small.
    for (const Index tokens : real_token_counts(std::min(scope.tier, Tier::kStandard))) {
      block.layer.tokens = tokens;
      block.layer.batch = std::ssize(result.targets);
      result.targets.push_back({fmt::format("tokens {}", tokens), {block.params()}});
    }
    const Index unit = support.size_unit(layer.scheme);
    result.least = {{"hidden", ceil_div(layer.top_k, unit) * unit},
                    {"intermediate", unit},
                    {"shared_width", unit},
                    {"tokens", Index{1}}};
    return result;
  };
  const auto unsupported_reason = [](const Params& params, const Declaration& declaration) {
    return BlockSupport(declaration).fits(Fields::read<BlockCase>(params))
               ? std::nullopt
               : std::optional<std::string>("this scheme or size");
  };
  return real_size_property({.id = "moe.real_block",
                             .base = moe_block_property(),
                             .summary = "a block like a real model's gives the reference's output",
                             .resizing = resizing,
                             .unsupported_reason = unsupported_reason});
}

}  // namespace qc

// The MoE layers whose activations are FP8 or MXFP4, and the form of their processed weights.

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "generators/cases/linear/shuffles.hpp"
#include "generators/cases/moe/fp8_space.hpp"
#include "generators/layouts/parts.hpp"
#include "suites/common/generated_layer.hpp"
#include "suites/common/real_size_property.hpp"
#include "suites/harness/check/stride_contract.hpp"
#include "suites/harness/diagnosis/diagnoser.hpp"
#include "suites/moe/properties.hpp"

namespace qc {
namespace {

using enum MistakeKind;

/// An implementation that is not told of such layers would keep their activations float.
MoeCase declared_case(const Params& params, const Declaration& declaration) {
  MoeCase moe_case = fp8_layer_case(params);
  if (!declaration.has("fp8.layouts")) throw Skip("fp8.layouts is not declared");
  return moe_case;
}

/// A generated case, loaded.
struct Prepared {
  Prepared(const Params& params, Trial& trial)
      : moe_case(declared_case(params, trial.declaration())),
        source(generated_layer(trial, moe_case)),
        layer(trial, *source, moe_case.parallelism) {}

  MoeCase moe_case;
  std::shared_ptr<const LayerSource> source;
  LayerUnderTest layer;
};

void matches_reference(const Params& params, Trial& trial) {
  const Prepared prepared(params, trial);
  prepared.layer.check(make_tokens(prepared.moe_case));
}

Hypotheses fp8_weight_hypotheses(const Grid<double>& expected) {
  return [&](Diagnoser& diagnoser) {
    diagnoser.consider(
        {kScaleEncoding, "e4m3fn bytes are read as e4m3fnuz, and their scales not doubled"},
        [&] { return scaled(diagnoser.expected(), 0.5); });
    diagnoser.consider_cells(
        {kOverflow, "minus zero is kept, and that byte is the NaN of e4m3fnuz"},
        [&](Index row, Index col) {
          return expected(row, col) == 0 && std::signbit(expected(row, col));
        });
  };
}

/// A rank's share of one projection of its experts, one below the other.
struct StackedWeights {
  Levels levels;
  /// One for each row and group.
  Grid<double> scales;
  Index experts;

  Shape by_expert(Index cols) const { return {experts, levels.rows() / experts, cols}; }
};

StackedWeights stack_weights(const std::vector<QuantizedExpert>& experts, const Shard& shard,
                             bool down) {
  std::vector<const QuantizedMatrix*> matrices;
  for (Index index = shard.experts.first; index < shard.experts.end(); ++index) {
    if (!down) matrices.push_back(experts[index].gate.get());
    matrices.push_back((down ? experts[index].down : experts[index].up).get());
  }
  const QuantizedMatrix& first = *matrices.front();
  const Range rows = down ? Range{0, first.rows()} : shard.intermediate;
  const Range cols = down ? shard.intermediate : Range{0, first.cols()};
  const Index count = std::ssize(matrices) * rows.count;
  StackedWeights logical{{count, cols.count},
                         {count, first.scheme.weights.groups_in(cols.count)},
                         shard.experts.count};
  for (Index row = 0; row < count; ++row) {
    const QuantizedMatrix& matrix = *matrices[row / rows.count];
    const Index source = rows.first + row % rows.count;
    for (Index col = 0; col < cols.count; ++col)
      logical.levels.set(row, col, matrix.levels(source, cols.first + col));
    for (Index group = 0; group < logical.scales.cols(); ++group) {
      logical.scales(row, group) =
          matrix.scales(matrix.block_of(source), matrix.group_map[cols.first] + group);
    }
  }
  return logical;
}

Tensor given(Trial& trial, const Reply& reply, const std::string& name, DType dtype,
             const Shape& shape) {
  return expect_given(trial, reply, name, dtype, shape).values();
}

void expect_mx_weights(Trial& trial, const Reply& reply, const std::string& name,
                       const StackedWeights& logical) {
  const Shape shape = logical.by_expert(logical.levels.cols() / 2);
  trial.expect_same(name, given(trial, reply, name, DType::kU8, shape),
                    shuffled_weights(packed_e2m1(logical.levels)).reshaped(shape),
                    reordering_hypotheses(MistakeKind::kPackedLayout));
  const Index rows = logical.scales.rows();
  const Index groups = logical.scales.cols();
  const Tensor scales =
      given(trial, reply, name + "_scales", DType::kU8, padded_scales_shape(rows, groups));
  trial.expect_same(name + "_scales with the shuffle undone",
                    unshuffled_scales(scales, rows, groups), exponent_bytes(logical.scales));
}

/// Codes and scales are judged as their product: an engine may requantize gate and up to one scale.
void expect_fp8_weights(Trial& trial, const Reply& reply, const std::string& name,
                        const StackedWeights& logical, DType fp8_type) {
  const Index width = logical.levels.cols();
  const Index groups = logical.scales.cols();
  const Shape shape = logical.by_expert(width);
  const Grid<double> codes =
      unshuffled_weights(given(trial, reply, name, fp8_type, shape)).to_grid();

  const auto found = reply.given.find(name + "_scales");
  const Index count = found == reply.given.end() ? 0 : element_count(found->second.layout.shape);
  const Index blocks = std::max<Index>(count / logical.experts / groups, 1);
  const Index block_rows = shape[1] % blocks == 0 ? shape[1] / blocks : 1;
  const Grid<double> scales = given(trial, reply, name + "_scales", DType::kF32,
                                    {logical.experts, shape[1] / block_rows, groups})
                                  .to_grid();

  Grid<double> actual(codes.rows(), width);
  Grid<double> expected(codes.rows(), width);
  for (Index row = 0; row < codes.rows(); ++row) {
    for (Index col = 0; col < width; ++col) {
      const Index group = col / (width / groups);
      actual(row, col) = codes(row, col) * scales(row / block_rows, group);
      expected(row, col) = logical.levels(row, col) * logical.scales(row, group);
    }
  }
  trial.expect_within(actual, exactly(expected), {name + " times its scales", "row", "input"},
                      fp8_weight_hypotheses(expected));
}

void processes_weights(const Params& params, Trial& trial) {
  trial.declaration().require({"moe.load", "moe.weights"});
  const MoeCase moe_case = declared_case(params, trial.declaration());
  const std::vector<QuantizedExpert> experts = make_experts(moe_case);
  const LayerSource source = write_layer(trial, moe_case, experts);
  const LayerUnderTest layer(trial, source, moe_case.parallelism);
  const std::vector<Shard> shards = shards_of(source.experts, moe_case.parallelism);
  for (std::size_t rank = 0; rank < shards.size(); ++rank) {
    const Reply reply = trial.invoke(Call("moe.weights", layer.ranks()[rank].handle));
    const auto form = reply.facts.find("form");
    if (form == reply.facts.end() || form->second != "shuffled")
      throw Skip("the weights are in a form that is not known");
    for (const auto& [name, down] : {std::pair("w13", false), std::pair("w2", true)}) {
      const StackedWeights logical = stack_weights(experts, shards[rank], down);
      if (moe_case.scheme.weights == kMxFp4) {
        expect_mx_weights(trial, reply, name, logical);
      } else {
        expect_fp8_weights(trial, reply, name, logical, *dtype_named(params.text("fp8_type")));
      }
    }
  }
}

auto cases_with(Fp8LayerFocus focus) {
  return [=](const Scope& scope) -> std::unique_ptr<CaseSpace> {
    const Declaration& declaration = scope.declaration;
    require_whole_path(declaration, "fp8");
    auto space = std::make_unique<UnionSpace>(
        fp8_layer_cases(fp8_layer_support(declaration), declared_fp8_types(declaration, "fp8.moe"),
                        focus, scope.tier));
    if (space->empty()) throw Skip("fp8.layouts is not declared");
    if (focus == Fp8LayerFocus::kWeights) declaration.require({"moe.load", "moe.weights"});
    return space;
  };
}

Resizing resizing(const RealSizes& model, const Scope& scope) {
  require_experts(model);
  const MoeSupport support = fp8_layer_support(scope.declaration);
  const Index tp = support.tp.front();
  const Index ep = support.ep.front();
  Resizing result{.least = {{"experts", ceil_div(model.top_k, ep) * ep},
                            {"hidden", kGemmBlock},
                            {"rank_intermediate", kGemmBlock},
                            {"tokens", Index{1}}}};
  // Tokens may share a scale, so none can be left out of the reference, and batches stay small.
  for (const Index tokens : real_token_counts(std::min(scope.tier, Tier::kStandard))) {
    const Params changes{{"experts", model.experts},
                         {"top_k", model.top_k},
                         {"hidden", model.hidden},
                         {"rank_intermediate", ceil_div(model.expert_width, tp)},
                         {"tokens", tokens},
                         {"tp", tp},
                         {"ep", ep}};
    result.targets.push_back({fmt::format("tokens {}", tokens), {changes}});
  }
  const std::optional<Scheme>& own = model.expert_scheme;
  if (own) result.preferred = {{"layout", own->layout}, {"scales", unit_of_scales(own->weights)}};
  if (!own || std::ranges::count(support.layouts, own->layout) == 0)
    result.substitutions.emplace_back("the schemes are those of fp8.layouts, not the model's");
  note_activation({}, model.block, result.substitutions);
  return result;
}

std::optional<std::string> unsupported_reason(const Params& params,
                                              const Declaration& declaration) {
  try {
    return fp8_layer_support(declaration).unsupported(fp8_layer_case(params));
  } catch (const InputError&) {
    return fmt::format("sizes that are not whole groups of {}", params.text("layout"));
  }
}

}  // namespace

std::vector<Property> fp8_layer_properties() {
  const Property dense{.id = "fp8.moe",
                       .summary = "a w8a8 or w4a4 MoE layer, from its checkpoint to the top-k sum",
                       .cases = 24,
                       .space = cases_with(Fp8LayerFocus::kDense),
                       .check = matches_reference,
                       .stages = {"fp8.moe_weights"}};
  return {dense,
          {.id = "fp8.moe_probes",
           .summary = "the same, with one-hot tokens that show single weights",
           .cases = 24,
           .space = cases_with(Fp8LayerFocus::kProbes),
           .check = matches_reference,
           .stages = {"fp8.moe_weights"}},
          {.id = "fp8.moe_weights",
           .summary = "weights and scales after processing: fnuz, and shuffled",
           .cases = 24,
           .space = cases_with(Fp8LayerFocus::kWeights),
           .check = processes_weights},
          real_size_property({"fp8.real_moe", dense, "a w8a8 or w4a4 layer of a real model's sizes",
                              resizing, unsupported_reason})};
}

std::vector<PlainOutput> plain_moe_outputs(const Params& params, Trial& trial) {
  const Prepared prepared(params, trial);
  const RoutedTokens tokens = make_tokens(prepared.moe_case);
  return {{prepared.layer.forward(tokens), prepared.layer.expected(tokens)}};
}

}  // namespace qc

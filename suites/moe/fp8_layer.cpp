// The MoE path with quantized activations, on generated checkpoints.

#include "generators/cases/linear/shuffles.hpp"
#include "generators/layouts/parts.hpp"
#include "generators/cases/moe/checkpoint.hpp"
#include "suites/common/fp8_support.hpp"
#include "suites/moe/quantized_layer.hpp"
#include "suites/common/fp8_mistakes.hpp"
#include "suites/harness/diagnosis/inquiry.hpp"
#include "suites/harness/check/stride_contract.hpp"

namespace qc {
namespace {

/// A generated case, loaded.
struct Prepared {
  Prepared(const Params& params, Trial& trial)
      : moe_case(QuantizedMoeCase::from(params)),
        data(moe_case),
        layer(trial, written(trial.new_directory()), moe_case.layer, moe_case.fp8_type,
              data.static_scales) {}

  LayerSource written(const std::filesystem::path& directory) const {
    write_quantized_moe_checkpoint(directory, moe_case, data);
    return {directory, moe_case.layer.layer, block_name(moe_case.layer), as_experts(data.experts)};
  }

  QuantizedMoeCase moe_case;
  QuantizedMoeData data;
  QuantizedLayer layer;
};

void matches_reference(const Params& params, Trial& trial) {
  const Prepared prepared(params, trial);
  prepared.layer.check(prepared.data.tokens);
}

/// A rank's share of one projection of its experts, one below the other.
struct StackedFacts {
  Grid<float> levels;
  /// One for each row and group.
  Grid<double> scales;
  Index experts;

  Shape by_expert(Index cols) const { return {experts, levels.rows() / experts, cols}; }
};

StackedFacts stack_facts(const std::vector<ExpertFacts>& experts, const Shard& shard, bool down) {
  std::vector<const QuantizedMatrix*> matrices;
  for (Index index = shard.experts.first; index < shard.experts.end(); ++index) {
    if (!down) matrices.push_back(experts[index].gate.get());
    matrices.push_back((down ? experts[index].down : experts[index].up).get());
  }
  const QuantizedMatrix& first = *matrices.front();
  const Range rows = down ? Range{0, first.rows()} : shard.intermediate;
  const Range cols = down ? shard.intermediate : Range{0, first.cols()};
  const Index count = std::ssize(matrices) * rows.count;
  StackedFacts facts{
      {count, cols.count}, {count, first.scheme.groups_in(cols.count)}, shard.experts.count};
  for (Index row = 0; row < count; ++row) {
    const QuantizedMatrix& matrix = *matrices[row / rows.count];
    const Index source = rows.first + row % rows.count;
    std::ranges::copy(matrix.levels.row(source).subspan(cols.first, cols.count),
                      facts.levels.row(row).begin());
    for (Index group = 0; group < facts.scales.cols(); ++group) {
      facts.scales(row, group) =
          matrix.scales(matrix.block_of(source), matrix.group_map[cols.first] + group);
    }
  }
  return facts;
}

Tensor given(Trial& trial, const Reply& reply, const std::string& name, DType dtype,
             const Shape& shape) {
  return expect_given(trial, reply, name, dtype, shape).values();
}

void expect_mx_weights(Trial& trial, const Reply& reply, const std::string& name,
                       const StackedFacts& facts) {
  const Shape shape = facts.by_expert(facts.levels.cols() / 2);
  trial.expect_same(name, given(trial, reply, name, DType::kU8, shape),
                    shuffled_weights(packed_e2m1(facts.levels)).reshaped(shape),
                    reordering_suspects(MistakeKind::kPackedLayout));
  const Index rows = facts.scales.rows();
  const Index groups = facts.scales.cols();
  const Tensor scales =
      given(trial, reply, name + "_scales", DType::kU8, padded_scales_shape(rows, groups));
  trial.expect_same(name + "_scales with the shuffle undone",
                    unshuffled_scales(scales, rows, groups), exponent_bytes(facts.scales));
}

/// Codes and scales are judged as their product: an engine may requantize gate and up to one scale.
void expect_fp8_weights(Trial& trial, const Reply& reply, const std::string& name,
                        const StackedFacts& facts, DType fp8_type) {
  const Index width = facts.levels.cols();
  const Index groups = facts.scales.cols();
  const Shape shape = facts.by_expert(width);
  const Grid<double> codes =
      unshuffled_weights(given(trial, reply, name, fp8_type, shape)).to_grid();

  const auto found = reply.given.find(name + "_scales");
  const Index count = found == reply.given.end() ? 0 : element_count(found->second.layout.shape);
  const Index blocks = std::max<Index>(count / facts.experts / groups, 1);
  const Index block_rows = shape[1] % blocks == 0 ? shape[1] / blocks : 1;
  const Grid<double> scales = given(trial, reply, name + "_scales", DType::kF32,
                                    {facts.experts, shape[1] / block_rows, groups})
                                  .to_grid();

  Grid<double> actual(codes.rows(), width);
  Grid<double> expected(codes.rows(), width);
  for (Index row = 0; row < codes.rows(); ++row) {
    for (Index col = 0; col < width; ++col) {
      const Index group = col / (width / groups);
      actual(row, col) = codes(row, col) * scales(row / block_rows, group);
      expected(row, col) = facts.levels(row, col) * facts.scales(row, group);
    }
  }
  trial.expect_within(actual, exactly(expected), {name + " times its scales", "row", "input"},
                      fp8_weight_suspects(expected));
}

void processes_weights(const Params& params, Trial& trial) {
  trial.declaration().require({"fp8.moe_weights"});
  const Prepared prepared(params, trial);
  const auto& [moe_case, data, layer] = prepared;
  const std::vector<Shard> shards = shards_of(as_experts(data.experts), moe_case.layer.parallelism);
  for (std::size_t rank = 0; rank < shards.size(); ++rank) {
    const Reply reply = trial.invoke(Call("fp8.moe_weights", layer.ranks()[rank]));
    const auto form = reply.facts.find("form");
    if (form == reply.facts.end() || form->second != "shuffled")
      throw Skip("the weights are in a form that is not known");
    for (const auto& [name, down] : {std::pair("w13", false), std::pair("w2", true)}) {
      const StackedFacts facts = stack_facts(data.experts, shards[rank], down);
      if (scale_unit_of(moe_case.layer.scheme) == ScaleUnit::kMx) {
        expect_mx_weights(trial, reply, name, facts);
      } else {
        expect_fp8_weights(trial, reply, name, facts, moe_case.fp8_type);
      }
    }
  }
}

Property moe_property(const std::string& id, const std::string& summary, QuantizedMoeFocus focus) {
  const bool weights = focus == QuantizedMoeFocus::kWeights;
  const auto cases = [=](const Scope& scope) {
    const QuantizedMoeSupport support = quantized_moe_support(scope.declaration);
    if (weights) scope.declaration.require({"fp8.moe_weights"});
    auto space = std::make_unique<UnionSpace>(quantized_moe_cases(support, focus, scope.tier));
    if (space->empty()) throw Skip("no layout is declared");
    return space;
  };
  Property property{id,
                    summary,
                    24,
                    cases,
                    weights ? processes_weights : matches_reference,
                    [](const Params& params) { return to_string(QuantizedMoeCase::from(params)); }};
  if (!weights) property.stages = {"fp8.moe_weights"};
  return property;
}

}  // namespace

std::vector<Property> fp8_moe_properties() {
  using enum QuantizedMoeFocus;
  return {
      moe_property("fp8.moe", "a w8a8 or w4a4 MoE layer, from its checkpoint to the top-k sum",
                   kDense),
      moe_property("fp8.moe_probes", "the same, with one-hot tokens that show single weights",
                   kProbes),
      moe_property("fp8.moe_weights", "weights and scales after processing: fnuz, and shuffled",
                   kWeights),
  };
}

std::vector<PlainOutput> plain_moe_outputs(const Params& params, Trial& trial) {
  const Prepared prepared(params, trial);
  const RoutedTokens& tokens = prepared.data.tokens;
  return {{prepared.layer.forward(tokens), prepared.layer.expected(tokens)}};
}

}  // namespace qc

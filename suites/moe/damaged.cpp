// A checkpoint that lacks a tensor, or a part of one, must not load and then give wrong numbers.

#include <algorithm>

#include <fmt/core.h>

#include "generators/cases/moe/checkpoint.hpp"
#include "generators/files/checkpoint_writer.hpp"
#include "suites/common/generated_layer.hpp"
#include "suites/harness/diagnosis/diagnoser.hpp"
#include "suites/moe/properties.hpp"

namespace qc {
namespace {

/// Without the last element of each row.
Tensor cut_short(const Tensor& tensor) {
  Shape shape = tensor.shape();
  const auto width = static_cast<std::size_t>(size_of(tensor.dtype()));
  const std::size_t row = width * shape.back()--;
  std::vector<std::byte> bytes;
  for (std::size_t at = 0; at < tensor.bytes().size(); at += row)
    bytes.insert(bytes.end(), tensor.data() + at, tensor.data() + at + row - width);
  return {tensor.dtype(), shape, std::move(bytes)};
}

/// A right answer passes too, since an engine need not read every tensor.
void expect_rejected_or_right(Trial& trial, const MoeCase& moe_case, LayerSource source,
                              const MoeCheckpoint& damaged, const std::string& damage) {
  source.checkpoint = trial.new_directory();
  write_checkpoint(source.checkpoint, damaged.config, damaged.tensors, moe_case.files);
  try {
    trial.stop_in({.failing = {"*"}}, [&] {
      LayerUnderTest(trial, source, moe_case.parallelism).check(make_tokens(moe_case));
    });
  } catch (const Failure& failure) {
    throw Failure(
        failure.kind, failure.operation,
        fmt::format("{}, and the checkpoint was not rejected\n{}", damage, failure.what()),
        of_unloaded_tensor(failure));
  }
}

void rejects_damage(const Params& params, Trial& trial) {
  const MoeCase moe_case = MoeCase::from(params);
  const std::vector<QuantizedExpert> logical = make_experts(moe_case);
  const LayerSource source = write_layer(trial, moe_case, logical);
  // Otherwise an engine that fails on everything would pass.
  LayerUnderTest(trial, source, moe_case.parallelism).check(make_tokens(moe_case));

  const MoeCheckpoint whole = moe_checkpoint(moe_case, logical);
  const std::string module = fmt::format("{}{}_proj", moe_case.stacked ? "" : "experts.0.",
                                         moe_case.seed % 2 == 0 ? "up" : "down");
  for (const auto& [name, tensor] : whole.tensors) {
    if (name.find(module) == std::string::npos) continue;
    MoeCheckpoint damaged = whole;
    damaged.tensors.erase(name);
    expect_rejected_or_right(trial, moe_case, source, damaged, name + " is missing");
    if (tensor.shape().empty()) continue;
    damaged.tensors[name] = cut_short(tensor);
    expect_rejected_or_right(trial, moe_case, source, damaged, name + " is cut short");
  }
}

std::unique_ptr<CaseSpace> cases(const Scope& scope) {
  require_on_loaded_layer(scope.declaration, "moe.forward");
  const MoeSupport support = moe_support(scope.declaration);
  if (!support.has(kStrictLoading)) throw Skip("the feature strict-loading is not declared");
  // The damaged expert must be in use.
  const auto wanted = [least =
                           Parallelism{support.tp.front(), support.ep.front()}](const MoeCase& c) {
    return c.parallelism == least && c.top_k == std::min<Index>(c.experts, 2);
  };
  return declared_moe_cases(
      scope,
      {.data = {MoeData::kDense}, .wanted = wanted, .more_edges = layout_edges, .tiny = true});
}

}  // namespace

Property moe_damaged_property() {
  return {.id = "moe.damaged",
          .summary = "a checkpoint with a tensor missing or cut short is rejected",
          .cases = 0,
          .space = cases,
          .check = rejects_damage};
}

}  // namespace qc

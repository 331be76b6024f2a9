// The router alone: from logits to each token's experts and weights.

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "generators/product_space.hpp"
#include "generators/random.hpp"
#include "suites/moe/properties.hpp"

namespace qc {
namespace {

/// A batch that is padded to a fixed size, as for a captured graph, ends with rows of no token.
/// They hold whatever was there before, or the router is told where they begin.
enum class Padding { kNone, kNan, kCounted };
constexpr EnumNames<Padding, 3> kPaddingNames("kind of padding", "none", "nan", "counted");
constexpr Index kPaddingRows = 2;

/// Sixteenths that all differ, so that no order is a tie; exact in every type below 16.
Grid<double> distinct_logits(const Params& params) {
  Random random(params.seed());
  Grid<double> logits(params.size("tokens"), params.size("experts"));
  for (Index token = 0; token < logits.rows(); ++token) {
    const std::vector<Index> steps = random.permutation(std::max<Index>(logits.cols(), 64));
    const Index zero_step = std::ssize(steps) * 3 / 4;
    for (Index expert = 0; expert < logits.cols(); ++expert) {
      logits(token, expert) = static_cast<double>(steps[expert] - zero_step) / 16;
    }
  }
  return logits;
}

Tensor padded(const Grid<double>& logits, DType dtype, Padding padding) {
  const Index rows = logits.rows() + (padding == Padding::kNone ? 0 : kPaddingRows);
  const double filler = padding == Padding::kNan ? NAN : 0;
  return Tensor::generate(dtype, {rows, logits.cols()}, [&](Index i) {
    return i < std::ssize(logits.cells()) ? logits.cells()[i] : filler;
  });
}

/// The experts' weights for each real token. As a table by expert, the order of choices is free.
Grid<double> table_of(Trial& trial, const Reply& reply, const Estimates& expected,
                      Padding padding) {
  const Tensor& ids = reply.outputs.at("topk_ids");
  Grid<double> table(expected.rows(), expected.cols());
  for (Index slot = 0; slot < ids.size(); ++slot) {
    const Index token = slot / ids.shape()[1];
    const auto expert = static_cast<Index>(ids.at(slot));
    const bool real = token < table.rows();
    if (!real && padding == Padding::kCounted) {
      trial.expect(
          expert == -1, FailureKind::kWrongValues,
          fmt::format("row {} is padding, but topk_ids holds {} there, not -1", token, expert));
      continue;
    }
    trial.expect(expert >= 0 && expert < table.cols(), FailureKind::kWrongValues,
                 fmt::format("topk_ids holds {} in row {}, which is no expert", expert, token));
    if (real) table(token, expert) += reply.outputs.at("topk_weights").at(slot);
  }
  return table;
}

void check_route(const Params& params, Trial& trial) {
  const Grid<double> logits = distinct_logits(params);
  const Index top_k = std::min(params.size("top_k"), params.size("experts"));
  const double scaling = params.has("routed_scaling") ? params.real("routed_scaling") : 1;
  const Padding padding =
      params.has("padding") ? kPaddingNames.parse(params.text("padding")) : Padding::kNone;

  const Tensor sent = padded(logits, params.dtype(), padding);
  const Shape shape{sent.shape()[0], top_k};
  Call call("moe.route");
  call.set("renormalize", params.flag("renormalize")).input("logits", sent);
  call.output("topk_ids", DType::kI32, shape).output("topk_weights", DType::kF32, shape);
  if (scaling != 1) call.set("routed_scaling", scaling);
  if (padding == Padding::kCounted) call.set("real_tokens", logits.rows());
  const Reply reply = trial.invoke(call);

  Estimates expected = routing_table(logits, top_k, params.flag("renormalize"));
  for (Estimate& weight : expected.cells()) {
    if (scaling != 1) weight = weight * Estimate{scaling};
  }
  trial.expect_within(table_of(trial, reply, expected, padding), expected,
                      {"the routing weights", "token", "expert"});
}

std::unique_ptr<CaseSpace> cases(const Scope& scope) {
  scope.declaration.require({"moe.route"});
  const MoeSupport support = moe_support(scope.declaration);
  std::vector<double> scalings{1};
  if (support.has(kRoutedScaling)) scalings.push_back(2.5);
  std::vector<std::string> paddings{kPaddingNames(Padding::kNone)};
  if (support.has(kNanLogits)) paddings.push_back(kPaddingNames(Padding::kNan));
  if (support.takes(MoeExtra::kPaddedBatch)) paddings.push_back(kPaddingNames(Padding::kCounted));
  return std::make_unique<ProductSpace>(std::vector<ProductSpace::Axis>{
      {"experts", std::vector<Index>{8, 31, 33, 64, 65, 256}},
      {"top_k", std::vector<Index>{1, 2, 8}},
      {"renormalize", std::vector{false, true}},
      {"tokens", std::vector<Index>{1, 2, 33}},
      {"dtype", scope.declaration.dtypes("moe")},
      {"routed_scaling", scalings},
      {"padding", paddings},
  });
}

}  // namespace

Property moe_route_property() {
  // Enough cases that any two values of the two-valued parameters meet.
  return {"moe.route", "softmax, top-k, renormalization and scaling", 32, cases, check_route};
}

}  // namespace qc

// The router alone: from logits to each token's experts and weights.

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/core.h>

#include "generators/cases/moe/sample.hpp"
#include "generators/space/product_space.hpp"
#include "generators/space/random.hpp"
#include "references/ops/router.hpp"
#include "suites/common/generated_layer.hpp"
#include "suites/moe/properties.hpp"
#include "suites/moe/stage_mistakes.hpp"

namespace qc {
namespace {

/// A batch that is padded to a fixed size, as for a captured graph, ends with rows of no token.
/// They hold whatever was there before, or the router is told where they begin.
enum class Padding { kNone, kNan, kCounted };
constexpr EnumNames<Padding, 3> kPaddingNames("kind of padding", "none", "nan", "counted");
constexpr Index kPaddingRows = 2;
/// A router may refuse more than these.
constexpr Index kMostUsualExperts = 256;
constexpr Index kMostUsualChoices = 8;
/// A choice that is closer than this might go either way in float32.
constexpr double kLeastMargin = 1e-4;

/// Sixteenths that all differ, so that no order is a tie; exact in every type below 16.
void draw_distinct_logits(std::span<double> logits, Random& random) {
  const std::vector<Index> steps = random.permutation(std::max<Index>(std::ssize(logits), 64));
  const Index zero_step = std::ssize(steps) * 3 / 4;
  for (std::size_t expert = 0; double& logit : logits)
    logit = static_cast<double>(steps[expert++] - zero_step) / 16;
}

/// Halves that fall from the largest, which may lie far from zero, where exp overflows or vanishes.
void draw_falling_logits(std::span<double> logits, double largest, DType dtype, Random& random) {
  const std::vector<Index> ranks = random.permutation(std::ssize(logits));
  for (std::size_t expert = 0; double& logit : logits)
    logit = round_to(dtype, largest - static_cast<double>(ranks[expert++]) / 2);
}

/// 0 if the logits are drawn around zero.
Index top_logit(const Params& params) {
  return params.has("top_logit") ? params.integer("top_logit") : 0;
}

/// Logits in a 16-bit type often tie.
bool has_ties(const Params& params) {
  return params.has("ties") && params.flag("ties");
}

const Labels kRoutingWeights{
    .tensor = "the routing weights", .row = "token", .col = "expert", .derived = true};

/// Any of several tied experts is a right choice. This moves their weights to the first of them,
/// which the reference chooses.
void settle_ties(Grid<double>& weights, const Grid<double>& logits) {
  for (Index token = 0; token < logits.rows(); ++token) {
    for (Index first = 0; first < logits.cols(); ++first) {
      for (Index later = first + 1; later < logits.cols(); ++later) {
        if (weights(token, first) == 0 && logits(token, first) == logits(token, later))
          std::swap(weights(token, first), weights(token, later));
      }
    }
  }
}

/// What a router is asked, less the tensors of each token, and the weights that it should give.
struct Question {
  Call call;
  Index top_k;
  Grid<double> logits;
  Estimates weights;
  /// What is added to each score for the choice alone. Empty if nothing is.
  std::vector<double> bias;
};

Question softmax_question(const Params& params) {
  Random random(params.seed());
  Grid<double> logits(params.size("tokens"), params.size("experts"));
  for (Index token = 0; token < logits.rows(); ++token) {
    if (top_logit(params) == 0) {
      draw_distinct_logits(logits.row(token), random);
    } else {
      draw_falling_logits(logits.row(token), static_cast<double>(top_logit(params)), params.dtype(),
                          random);
    }
  }
  if (has_ties(params)) {
    for (double& logit : logits.cells()) logit = std::floor(logit);
  }
  const Index top_k = std::min(params.size("top_k"), logits.cols());
  return {Call("moe.route"), top_k, logits,
          routing_table(logits, top_k, params.flag("renormalize"))};
}

Question grouped_question(const Params& params) {
  Random random(params.seed());
  const Index experts = params.size("experts");
  const Index groups = params.size("groups");
  if (experts % groups != 0 || experts < 2 * groups)
    throw InputError(
        fmt::format("{} experts do not make {} groups of two or more", experts, groups));
  const Index top_groups = ceil_div(groups, 3);
  Router router{.top_k = std::min(params.size("top_k"), top_groups * experts / groups),
                .renormalize = params.flag("renormalize"),
                .scoring = Scoring::kSigmoid,
                .choice_bias = std::vector<double>(experts),
                .groups = groups,
                .top_groups = top_groups};
  // Engines mask the other groups with 0 or with -inf, which agree while no key is negative.
  for (double& bias : router.choice_bias) bias = round_to(DType::kF32, random.uniform(0, 0.5));

  const Index tokens = params.size("tokens");
  Question question{
      Call("moe.route"), router.top_k, {tokens, experts}, {tokens, experts}, router.choice_bias};
  for (Index token = 0; token < tokens; ++token) {
    GroupedChoice choice{};
    while (choice.margin < kLeastMargin) {
      draw_distinct_logits(question.logits.row(token), random);
      choice = route_by_groups(question.logits.row(token), router);
    }
    std::ranges::copy(choice.weights, question.weights.row(token).begin());
  }
  question.call.set("groups", groups).set("top_groups", top_groups);
  question.call.input("bias", Tensor::generate(DType::kF32, {experts},
                                               [&](Index i) { return router.choice_bias[i]; }));
  return question;
}

Tensor padded(const Grid<double>& logits, DType dtype, Padding padding) {
  const Index rows = logits.rows() + (padding == Padding::kNone ? 0 : kPaddingRows);
  const double filler = padding == Padding::kNan ? NAN : 0;
  return Tensor::generate(dtype, {rows, logits.cols()}, [&](Index i) {
    return i < std::ssize(logits.cells()) ? logits.cells()[i] : filler;
  });
}

/// What table_of() and settle_ties() hold a reply to, as data.
ExpectedChoices expected_choices(const Estimates& weights, const Grid<double>& logits, bool ties,
                                 Padding padding) {
  ExpectedChoices result{"topk_ids", "topk_weights", Grid<Index>(weights.rows(), weights.cols()),
                         Estimates(weights.rows(), weights.cols()), padding == Padding::kCounted};
  for (Index token = 0; token < weights.rows(); ++token) {
    const auto row = logits.row(token);
    for (Index expert = 0; expert < weights.cols(); ++expert) {
      const Index first = ties ? std::ranges::find(row, row[expert]) - row.begin() : expert;
      result.columns(token, expert) = first;
      result.expected(token, first) = result.expected(token, first) + weights(token, expert);
    }
  }
  return result;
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
          fmt::format("row {} is padding, but topk_ids holds {} there, not -1", token, expert),
          Cause{MistakeKind::kRouting, "rows of padding are routed like tokens"});
      continue;
    }
    trial.expect(expert >= 0 && expert < table.cols(), FailureKind::kWrongValues,
                 fmt::format("topk_ids holds {} in row {}, which is no expert", expert, token),
                 Cause{MistakeKind::kRouting,
                       "no expert is chosen, as when nothing compares greater in a row of NaNs"});
    for (Index earlier = token * ids.shape()[1]; earlier < slot; ++earlier) {
      if (ids.at(earlier) != ids.at(slot)) continue;
      trial.expect(false, FailureKind::kWrongValues,
                   fmt::format("topk_ids holds {} twice in row {}", expert, token),
                   Cause{MistakeKind::kRouting,
                         "an expert that was chosen is not taken out of the next choice"});
    }
    if (real) table(token, expert) += reply.outputs.at("topk_weights").at(slot);
  }
  return table;
}

void check_choices(const Params& params, Trial& trial) {
  const bool grouped = params.has("groups") && params.integer("groups") != 0;
  auto [call, top_k, logits, expected, bias] =
      grouped ? grouped_question(params) : softmax_question(params);
  const double scaling = params.has("routed_scaling") ? params.real("routed_scaling") : 1;
  const Padding padding =
      params.has("padding") ? kPaddingNames.parse(params.text("padding")) : Padding::kNone;

  const Tensor sent = padded(logits, params.dtype(), padding);
  const Shape shape{sent.shape()[0], top_k};
  call.set("renormalize", params.flag("renormalize")).input("logits", sent);
  call.output("topk_ids", DType::kI32, shape).output("topk_weights", DType::kF32, shape);
  if (scaling != 1) call.set("routed_scaling", scaling);
  if (padding == Padding::kCounted) call.set("real_tokens", logits.rows());
  const Reply reply = trial.invoke(call);

  for (Estimate& weight : expected.cells()) {
    if (scaling != 1) weight = weight * Estimate{scaling};
  }
  trial.record(expected_choices(expected, logits, has_ties(params), padding));
  Grid<double> weights = table_of(trial, reply, expected, padding);
  if (has_ties(params)) settle_ties(weights, logits);
  trial.expect_within(weights, expected, kRoutingWeights,
                      router_hypotheses(logits, bias, top_k, params.flag("renormalize"), scaling));
}

void check_route(const Params& params, Trial& trial) {
  const bool large =
      params.size("experts") > kMostUsualExperts || params.size("top_k") > kMostUsualChoices;
  trial.allow_refusal_if(large ? std::optional<std::string>("a size this large") : std::nullopt,
                         [&] { check_choices(params, trial); });
}

/// The experts get the router's own ids and weights, those of rows of NaN included.
void check_routed(const Params& params, Trial& trial) {
  trial.declaration().require({"moe.route"});
  const MoeCase layer = MoeCase::from(params);
  const LayerSource source = write_layer(trial, layer, make_experts(layer));
  const LayerUnderTest experts(trial, source, layer.parallelism);
  RoutedTokens tokens = make_tokens(layer);
  const Padding padding =
      moe_support(trial.declaration()).has(kNanLogits) ? Padding::kNan : Padding::kNone;

  const Question question = softmax_question(Params(params).set("renormalize", true));
  const Tensor logits = padded(question.logits, layer.dtype, padding);
  const Shape shape{logits.shape()[0], layer.top_k};
  const Reply reply = trial.invoke(Call("moe.route")
                                       .set("renormalize", true)
                                       .input("logits", logits)
                                       .output("topk_ids", DType::kI32, shape)
                                       .output("topk_weights", DType::kF32, shape));
  trial.record(expected_choices(question.weights, question.logits, false, padding));
  trial.expect_within(table_of(trial, reply, question.weights, padding), question.weights,
                      kRoutingWeights);

  const Batch batch{padded(tokens.hidden_states.to_grid(), layer.dtype, padding),
                    reply.outputs.at("topk_ids"), reply.outputs.at("topk_weights")};
  for (Index slot = 0; slot < layer.tokens * layer.top_k; ++slot) {
    tokens.routing.experts.cells()[slot] = static_cast<Index>(batch.topk_ids.at(slot));
    tokens.routing.weights.cells()[slot] = batch.topk_weights.at(slot);
  }
  std::vector<Index> real(layer.tokens);
  std::iota(real.begin(), real.end(), 0);
  const Grid<double> actual = rows_at(experts.forward(batch), real);
  trial.expect_within(actual, experts.expected(tokens), kMoeOutput, experts.hypotheses(tokens));
}

std::unique_ptr<CaseSpace> cases(const Scope& scope) {
  scope.declaration.require({"moe.route"});
  const MoeSupport support = moe_support(scope.declaration);
  std::vector<double> scalings{1};
  if (support.has(kRoutedScaling)) scalings.push_back(2.5);
  std::vector<std::string> paddings{kPaddingNames(Padding::kNone)};
  if (support.has(kNanLogits)) paddings.push_back(kPaddingNames(Padding::kNan));
  if (support.takes(MoeExtra::kPaddedBatch)) paddings.push_back(kPaddingNames(Padding::kCounted));
  std::vector<Index> groups{0};
  if (support.has(kGroupedRouting)) groups.insert(groups.end(), {4, 8});
  const auto possible = [](const Params& params) {
    const Index count = params.integer("groups");
    const Index experts = params.size("experts");
    if (experts > kMostUsualExperts && top_logit(params) == 0) return false;
    return count == 0 || (top_logit(params) == 0 && experts % count == 0 && experts > count &&
                          params.text("padding") == "none" && !has_ties(params));
  };
  std::vector<ProductSpace::Axis> axes{
      {"experts", std::vector<Index>{8, 31, 33, 64, 65, 256, 257, 512, 1024}},
      {"top_k", std::vector<Index>{1, 2, 8, 10, 16}},
      {"renormalize", std::vector{false, true}},
      {"tokens", std::vector<Index>{1, 2, 33}},
      {"dtype", scope.declaration.dtypes("moe")},
      {"routed_scaling", scalings},
      {"padding", paddings},
      {"groups", groups},
      {"top_logit", std::vector<Index>{0, 4, 120, -110}},
      {"ties", std::vector{false, true}},
  };
  return std::make_unique<ProductSpace>(std::move(axes), possible);
}

}  // namespace

Property moe_route_property() {
  // Enough cases that any two values of the two-valued parameters meet.
  return {.id = "moe.route",
          .summary = "scores, groups, top-k, renormalization and scaling",
          .cases = 96,
          .space = cases,
          .check = check_route};
}

Property moe_routed_property() {
  const auto layers = [](const Scope& scope) {
    scope.declaration.require({"moe.route"});
    require_whole_path(scope.declaration);
    // Rows of NaN would spoil a scale that all tokens share.
    return declared_moe_cases(scope, {.data = {MoeData::kDense}},
                              [](const Encoder&) { return true; });
  };
  return {.id = "moe.routed",
          .summary = "the experts give the reference's output on what the router returned",
          .cases = 8,
          .space = layers,
          .check = check_routed};
}

}  // namespace qc

// From the checkpoint to the top-k sum: against the reference, and against the implementation
// itself.

#include <algorithm>

#include "generators/cases/moe/sample.hpp"
#include "suites/common/generated_layer.hpp"
#include "suites/moe/properties.hpp"

namespace qc {
namespace {

/// A generated case, ready to send.
struct Prepared {
  Prepared(const Params& params, Trial& trial)
      : moe_case(MoeCase::from(params)),
        source(generated_layer(trial, moe_case)),
        tokens(make_tokens(moe_case)) {}

  MoeCase moe_case;
  std::shared_ptr<const LayerSource> source;
  RoutedTokens tokens;
};

/// Holds `first`, which `layer` has just given for `tokens`, against its reference, and returns
/// that.
Estimates checked(Trial& trial, const LayerUnderTest& layer, const Grid<double>& first,
                  const RoutedTokens& tokens) {
  Estimates bound = layer.expected(tokens);
  trial.expect_within(first, bound, kMoeOutput, layer.hypotheses(tokens));
  return bound;
}

Labels named(const std::string& output) {
  return {output, kMoeOutput.row, kMoeOutput.col};
}

void follows_token_order(const Params& params, Trial& trial) {
  require_declared_case(params, trial.declaration());
  const auto [moe_case, source, tokens] = Prepared(params, trial);
  const LayerUnderTest layer(trial, *source, moe_case.parallelism);
  // A rotation moves every token, which a shuffle might not.
  std::vector<Index> order(moe_case.tokens);
  const Index shift = 1 + Random(moe_case.seed).below(moe_case.tokens - 1);
  for (Index token = 0; token < moe_case.tokens; ++token)
    order[token] = (token + shift) % moe_case.tokens;
  const RoutedTokens moved = tokens_at(tokens, order);

  const Grid<double> first = rows_at(layer.forward(tokens), order);
  const Estimates bound = checked(trial, layer, first, moved);
  trial.expect_agreement(first, bound, layer.forward(moved), bound,
                         named("the output for reordered tokens"));
}

void agrees_when_sharded(const Params& params, Trial& trial) {
  require_declared_case(params, trial.declaration());
  const auto [moe_case, source, tokens] = Prepared(params, trial);
  const LayerUnderTest whole(trial, *source, {});
  const Grid<double> first = whole.forward(tokens);
  const Estimates bound = checked(trial, whole, first, tokens);
  // The references differ only where ranks quantize their shares of an input apart.
  const LayerUnderTest sharded(trial, *source, moe_case.parallelism);
  const Grid<double> second = sharded.forward(tokens);
  trial.expect_agreement(first, bound, second, sharded.expected(tokens),
                         named("the sum over ranks"));
}

void agrees_when_launched_again(const Params& params, Trial& trial) {
  require_declared_case(params, trial.declaration());
  const auto [moe_case, source, tokens] = Prepared(params, trial);
  const LayerUnderTest layer(trial, *source, moe_case.parallelism);
  const Grid<double> first = layer.forward(tokens);
  const Estimates bound = checked(trial, layer, first, tokens);
  trial.reverse_schedule();
  trial.expect_agreement(first, bound, layer.forward(tokens), bound,
                         named("the second launch's output"));
}

void matches_with_extra(const Params& params, Trial& trial) {
  const MoeCase moe_case = MoeCase::from(params);
  require_extra(support_of(moe_case.scheme, trial.declaration()), moe_case.extra);
  require_declared_case(params, trial.declaration());
  const auto source = generated_layer(trial, moe_case);
  const LayerUnderTest layer(trial, *source, moe_case.parallelism);
  const auto [sent, meant] = make_batch(moe_case);
  // It has no output to judge, but the next batch has.
  if (moe_case.extra == MoeExtra::kEmptyBatch) layer.forward(emptied(sent));
  layer.check(meant, sent);
}

/// Those of the families in focus whose whole path is offered.
std::vector<MoeSupport> offered_layers(const Declaration& declaration, bool with_fp8) {
  std::vector<MoeSupport> supports{moe_support(declaration)};
  const bool has_fp8 = with_fp8 && declaration.has("fp8.layouts");
  if (has_fp8) supports.push_back(fp8_layer_support(declaration));
  std::optional<Skip> reason;
  std::erase_if(supports, [&](const MoeSupport& support) {
    try {
      require_whole_path(declaration, support.family);
      return false;
    } catch (const Skip& skip) {
      reason = skip;
      return true;
    }
  });
  if (supports.empty()) throw Skip(*reason);
  return supports;
}

/// Throws Skip unless one of them has a scheme.
std::unique_ptr<CaseSpace> cases_within(std::vector<MoeSupport> supports, Tier tier,
                                        const MoeFocus& focus) {
  const MoeSupport first = supports.front();
  first.validate();
  std::erase_if(supports, [](const MoeSupport& support) { return support.schemes().empty(); });
  if (supports.empty()) throw Skip(first.why_no_schemes());
  return declared_moe_cases(supports, tier, focus);
}

auto cases_with(const MoeFocus& focus) {
  return [focus](const Scope& scope) {
    return cases_within(offered_layers(scope.declaration, focus.every_activation), scope.tier,
                        focus);
  };
}

std::unique_ptr<CaseSpace> sharded_cases(const Scope& scope) {
  std::vector<MoeSupport> supports = offered_layers(scope.declaration, true);
  std::erase_if(supports, [](const MoeSupport& support) {
    const auto [least_tp, most_tp] = std::ranges::minmax(support.tp);
    const auto [least_ep, most_ep] = std::ranges::minmax(support.ep);
    return least_tp * least_ep > 1 || most_tp * most_ep == 1;
  });
  if (supports.empty()) throw Skip("one rank and several are not both declared");
  return cases_within(supports, scope.tier,
                      {.wanted = [](const MoeCase& c) { return c.parallelism.ranks() > 1; },
                       .more_edges = sharding_edges,
                       .every_activation = true});
}

std::unique_ptr<CaseSpace> extra_cases(const Scope& scope) {
  std::vector<MoeSupport> supports = offered_layers(scope.declaration, true);
  std::erase_if(supports, [](const MoeSupport& support) { return extra_edges(support).empty(); });
  if (supports.empty()) throw Skip("no feature is declared that it checks");
  return cases_within(supports, scope.tier,
                      {.data = {MoeData::kDense}, .more_edges = extra_edges, .extras = true});
}

std::unique_ptr<CaseSpace> undeclared_cases(const Scope& scope) {
  require_whole_path(scope.declaration);
  if (moe_support(scope.declaration).layouts.empty()) throw Skip("moe.layouts is empty");
  auto space = undeclared_moe_cases(moe_support(scope.declaration), scope.tier);
  if (!space) throw Skip("all that can be generated is declared");
  return space;
}

}  // namespace

std::vector<Property> moe_whole_path_properties() {
  using enum MoeData;
  const std::vector<std::string> stages{"moe.processing", "moe.gate_up", "moe.activation",
                                        "moe.down", "moe.reduce"};
  return {
      {.id = "moe.whole_path",
       .summary = "dense tokens give the reference's output",
       .cases = 48,
       .space = cases_with({.every_edge = true}),
       .check = moe_matches_reference,
       .stages = stages},
      {.id = "moe.probes",
       .summary = "one-hot tokens show each single weight",
       .cases = 9,
       .space = cases_with({{kGateProbe, kUpProbe, kDownProbe}}),
       .check = moe_matches_reference,
       .stages = stages},
      {.id = "moe.undeclared",
       .summary = "a case outside the declaration is refused, or right",
       .cases = 12,
       .space = undeclared_cases,
       .check = moe_matches_reference},
      {.id = "moe.token_order",
       .summary = "reordering the tokens reorders the output",
       .cases = 6,
       .space = cases_with(
           {.wanted = [](const MoeCase& c) { return c.tokens > 1; }, .every_activation = true}),
       .check = follows_token_order},
      {.id = "moe.sharding",
       .summary = "the sum over ranks agrees with one rank",
       .cases = 6,
       .space = sharded_cases,
       .check = agrees_when_sharded},
      {.id = "moe.second_launch",
       .summary = "a second launch, in the opposite order, agrees with the first",
       .cases = 6,
       .space = cases_with({.every_activation = true}),
       .check = agrees_when_launched_again},
      {.id = "moe.extras",
       .summary = "other activations, batches and checkpoints give the reference's output",
       .space = extra_cases,
       .check = matches_with_extra},
  };
}

std::unique_ptr<CaseSpace> declared_moe_cases(const Scope& scope, const MoeFocus& focus,
                                              bool (*applies_to)(const Encoder&)) {
  MoeSupport support = moe_support(scope.declaration);
  if (applies_to != nullptr) {
    // Stages are defined on float inputs.
    support.keep_float_activations();
    std::erase_if(support.layouts, [&](const std::string& layout) {
      const Encoder& encoder = encoder_of(layout);
      return !applies_to(encoder) || !support.can_be_judged_in(encoder.schemes.front());
    });
  }
  return cases_within({support}, scope.tier, focus);
}

std::unique_ptr<CaseSpace> whole_path_cases(const Scope& scope, const MoeFocus& focus) {
  return cases_within(offered_layers(scope.declaration, true), scope.tier, focus);
}

void moe_matches_reference(const Params& params, Trial& trial) {
  const Prepared prepared(params, trial);
  const MoeSupport support = support_of(prepared.moe_case.scheme, trial.declaration());
  trial.allow_refusal_if(support.unsupported(prepared.moe_case), [&] {
    const LayerUnderTest layer(trial, *prepared.source, prepared.moe_case.parallelism);
    const bool sequence = prepared.moe_case.sequence;
    if (sequence) layer.check(tokens_at(prepared.tokens, {prepared.moe_case.tokens - 1}));
    layer.check(prepared.tokens);
    if (sequence) layer.check(tokens_at(prepared.tokens, {0}));
  });
}

void require_declared_case(const Params& params, const Declaration& declaration) {
  const MoeCase layer = MoeCase::from(params);
  if (const std::optional<std::string> reason =
          support_of(layer.scheme, declaration).unsupported(layer))
    throw Skip("not declared: " + *reason);
}

void require_on_loaded_layer(const Declaration& declaration, std::string_view operation) {
  declaration.require({"moe.load", operation});
  if (!loads_checkpoints(declaration, "moe")) throw Skip("moe.layer_form is experts");
}

}  // namespace qc

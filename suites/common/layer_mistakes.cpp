#include "suites/common/layer_mistakes.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include <fmt/core.h>

#include "suites/common/quantizer_mistakes.hpp"
#include "suites/common/shuffle_mistakes.hpp"
#include "suites/common/token_mistakes.hpp"
#include "suites/common/weight_mistakes.hpp"
#include "suites/harness/diagnosis/diagnoser.hpp"

namespace qc {
namespace {

using enum MistakeKind;
using Projections = std::vector<Linear Expert::*>;

/// A group that straddles two ranks is halved, and each scale should then come twice in a row.
WeightMistake halved_groups_tiled() {
  return {{kSharding,
           "groups are halved to fit the ranks, and the row of scales is repeated, not each scale"},
          [](const WeightMatrix& matrix) {
            return quantized_of(matrix) != nullptr &&
                   quantized_of(matrix)->scheme.weights.group_size > 1;
          },
          [](StoredRow& row) {
            const QuantizedMatrix& logical = *row.logical;
            for (Index col = 0; col < row.size(); ++col) {
              const Index group = col / (logical.scheme.weights.group_size / 2) % logical.groups();
              row.scales[col] = logical.scales(logical.block_of(row.index), group);
              row.zeros[col] = logical.zeros(logical.block_of(row.index), group);
            }
          }};
}

SharedWeights with_scales_of(const SharedWeights& lender, const SharedWeights& weights) {
  const auto borrow = [lender](StoredRow& row) {
    row.scales = StoredRow(*lender, row.index).scales;
  };
  return WeightMistake{{}, quantized_of, borrow}.applied_to(weights);
}

/// Tries mistakes in the experts, whatever is computed from them.
class ExpertHypotheses {
 public:
  ExpertHypotheses(Diagnoser& diagnoser, const std::vector<Expert>& experts,
                   std::function<Estimates(const std::vector<Expert>&)> reference)
      : diagnoser_(diagnoser), experts_(experts), reference_(std::move(reference)) {}

  void changed(const Cause& cause, const std::function<void(Expert&)>& change) const {
    diagnoser_.consider(cause, [&] {
      std::vector<Expert> experts = experts_;
      std::ranges::for_each(experts, change);
      return reference_(experts);
    });
  }

  void misread(const WeightMistake& mistake, const Projections& projections,
               const std::string& prefix = "") const {
    const auto applies = [&](Linear Expert::* projection) {
      return mistake.applies(*(experts_.front().*projection).weights);
    };
    if (std::ranges::none_of(projections, applies)) return;
    changed({mistake.cause.kind, prefix + mistake.cause.words}, [&](Expert& expert) {
      for (const auto projection : projections)
        (expert.*projection).weights = mistake.applied_to((expert.*projection).weights);
    });
  }

  void misread_everywhere() const {
    for (const WeightMistake& mistake : weight_mistakes())
      misread(mistake, {&Expert::gate, &Expert::up, &Expert::down});
  }

  void misread_in_one_gemm() const {
    for (const WeightMistake& mistake : weight_mistakes()) {
      misread(mistake, {&Expert::gate, &Expert::up}, "in gate and up, ");
      misread(mistake, {&Expert::down}, "in the down projection, ");
      misread(mistake, {&Expert::gate}, "in the gate projection, ");
      misread(mistake, {&Expert::up}, "in the up projection, ");
    }
  }

  /// A mistake that moves things across rows acts on gate and up as one matrix.
  void misread_when_fused() const {
    const Expert& first = experts_.front();
    if (!first.activation.gated() || !fused({first.gate.weights, first.up.weights})) return;
    for (const WeightMistake& mistake : weight_mistakes()) {
      if (!mistake.applies(*first.gate.weights) ||
          (mistake.cause.kind != kPackedLayout && mistake.cause.kind != kScaleLayout))
        continue;
      changed(mistake.cause, [&](Expert& expert) {
        const Index units = expert.intermediate();
        if (const SharedWeights both = fused({expert.gate.weights, expert.up.weights})) {
          expert.gate.weights = some_rows(mistake.applied_to(both), {0, units}, 1);
          expert.up.weights = some_rows(mistake.applied_to(both), {units, units}, 1);
        }
        expert.down.weights = mistake.applied_to(expert.down.weights);
      });
    }
  }

  void gate_and_up_confused() const {
    changed({kActivation, "gate and up are swapped"},
            [](Expert& expert) { std::swap(expert.gate.weights, expert.up.weights); });
    changed({kActivation, "gate's weights are used for up too"},
            [](Expert& expert) { expert.up.weights = expert.gate.weights; });
    changed({kActivation, "up's weights are used for gate too"},
            [](Expert& expert) { expert.gate.weights = expert.up.weights; });
    if (quantized_of(*experts_.front().gate.weights) == nullptr ||
        quantized_of(*experts_.front().up.weights) == nullptr)
      return;
    changed({kScaleLayout, "up is given the scales of gate"}, [](Expert& expert) {
      expert.up.weights = with_scales_of(expert.gate.weights, expert.up.weights);
    });
    changed({kScaleLayout, "gate is given the scales of up"}, [](Expert& expert) {
      expert.gate.weights = with_scales_of(expert.up.weights, expert.gate.weights);
    });
    changed({kScaleEncoding, "up is given the global scale of gate"}, [](Expert& expert) {
      const double factor = quantized_of(*expert.gate.weights)->matrix_scale /
                            quantized_of(*expert.up.weights)->matrix_scale;
      const auto rescale = [=](StoredRow& row) {
        for (double& scale : row.scales) scale *= factor;
      };
      expert.up.weights = WeightMistake{{}, quantized_of, rescale}.applied_to(expert.up.weights);
    });
  }

  void first_expert_for_all() const {
    const Expert& first = experts_.front();
    for (const auto& [prefix, projections] :
         {std::pair("", Projections{&Expert::gate, &Expert::up, &Expert::down}),
          std::pair("in gate and up, ", Projections{&Expert::gate, &Expert::up}),
          std::pair("in the gate projection, ", Projections{&Expert::gate}),
          std::pair("in the up projection, ", Projections{&Expert::up}),
          std::pair("in the down projection, ", Projections{&Expert::down})}) {
      const auto consider = [&, start = std::string(prefix), &parts = projections](
                                MistakeKind kind, const char* words, auto mix) {
        changed({kind, start + words}, [&](Expert& expert) {
          for (const auto part : parts)
            (expert.*part).weights = mix((first.*part).weights, (expert.*part).weights);
        });
      };
      consider(kRouting, "the first expert's weights are used for all experts",
               [](const SharedWeights& firsts, const SharedWeights& /*own*/) { return firsts; });
      consider(kScaleLayout, "the first expert's scales are used for all experts", with_scales_of);
      consider(kPackedLayout, "the first expert's codes are used for all experts",
               [](const SharedWeights& firsts, const SharedWeights& own) {
                 return with_scales_of(own, firsts);
               });
    }
  }

  void another_activation() const {
    const Expert& first = experts_.front();
    for (const auto& [cause, activation] : mistaken_activations(first.activation))
      changed(cause, [&wrong = activation](Expert& expert) { expert.activation = wrong; });
    if (first.down.bias.empty()) return;
    changed({kActivation, "the biases are not added"}, [](Expert& expert) {
      for (Linear* layer : {&expert.gate, &expert.up, &expert.down})
        std::ranges::fill(layer->bias, 0);
    });
  }

  void another_quantizer() const {
    const auto quantizing = [&](const Cause& cause, const Quantizer& first,
                                const Quantizer& second) {
      changed(cause, [&](Expert& expert) {
        expert.gate.input = expert.up.input = first;
        expert.down.input = second;
      });
    };
    const Quantizer none{kFloat32, ScaleRule::kStatic};
    const Quantizer& first = *experts_.front().up.input;
    const Quantizer& second = *experts_.front().down.input;
    quantizing({kActivation, "the second GEMM's input is not quantized"}, first, none);
    quantizing({kDispatch, "activations are not quantized, as in a kernel for weights alone"}, none,
               none);
    quantizing({kDispatch, "the first GEMM's input is not quantized"}, none, second);
    for (const auto& [cause, mistaken] : mistaken_quantizers(first)) {
      Quantizer likewise = second;
      likewise.rule = mistaken.rule;
      likewise.max = mistaken.max;
      quantizing(cause, mistaken, likewise);
    }
  }

  void another_shard(Index ranks) const {
    const Index units = experts_.front().intermediate() / ranks;
    const auto always = [](const WeightMatrix&) { return true; };
    const auto repeat_first = [=](std::vector<double>& entries) {
      for (Index col = units; col < std::ssize(entries); ++col) entries[col] = entries[col % units];
    };
    const WeightMistake rows{
        {kSharding, "every rank takes the first rank's shard"}, always, [=](StoredRow& row) {
          row = StoredRow(*row.matrix, row.index % units);
        }};
    const WeightMistake cols{
        rows.cause, always, [=](StoredRow& row) {
          for (std::vector<double>* part : {&row.codes, &row.zeros, &row.scales})
            repeat_first(*part);
        }};
    changed(rows.cause, [&](Expert& expert) {
      expert.gate.weights = rows.applied_to(expert.gate.weights);
      expert.up.weights = rows.applied_to(expert.up.weights);
      expert.down.weights = cols.applied_to(expert.down.weights);
    });
    misread(rows, {&Expert::gate, &Expert::up}, "of gate and up, ");
    misread(cols, {&Expert::down}, "of the down projection, ");
    misread({rows.cause, always, [=](StoredRow& row) { repeat_first(row.scales); }},
            {&Expert::down}, "of the down projection's scales, ");
    misread(halved_groups_tiled(), {&Expert::gate, &Expert::up, &Expert::down});
    for (Index rank = 0; rank < ranks; ++rank) {
      misread({{kSharding, fmt::format("rank {} adds nothing", rank)},
               always,
               [=](StoredRow& row) { std::fill_n(row.scales.begin() + rank * units, units, 0); }},
              {&Expert::down});
    }
  }

 private:
  Diagnoser& diagnoser_;
  const std::vector<Expert>& experts_;
  std::function<Estimates(const std::vector<Expert>&)> reference_;
};

/// An engine shuffles all its experts as one matrix, with each one's gate above its up.
void consider_shuffles(Diagnoser& diagnoser, const std::vector<Expert>& experts,
                       const std::function<Estimates(const std::vector<Expert>&)>& outcome) {
  std::vector<SharedWeights> firsts;
  std::vector<SharedWeights> seconds;
  for (const Expert& expert : experts) {
    firsts.insert(firsts.end(), {expert.gate.weights, expert.up.weights});
    seconds.push_back(expert.down.weights);
  }
  if (!fused(firsts) || !fused(seconds)) return;
  for (const ShuffleMistake& mistake : shuffle_mistakes()) {
    diagnoser.consider(mistake.cause, [&] {
      const auto first = fused(firsts);
      const auto second = fused(seconds);
      mistake.misread(*first);
      mistake.misread(*second);
      std::vector<Expert> changed = experts;
      for (Index number = 0; Expert& expert : changed) {
        const Index units = expert.intermediate();
        const Index hidden = expert.hidden();
        expert.gate.weights = some_rows(first, {2 * number * units, units}, 1);
        expert.up.weights = some_rows(first, {(2 * number + 1) * units, units}, 1);
        expert.down.weights = some_rows(second, {number++ * hidden, hidden}, 1);
      }
      return outcome(changed);
    });
  }
}

/// Under a stored scale a value can lie past the last code, and FP8 has only a NaN there.
void consider_missing_clamp(Diagnoser& diagnoser, const Quantizer& first,
                            const Grid<double>& hidden_states) {
  if (first.rule != ScaleRule::kStatic) return;
  bool any_beyond = false;
  for (Index token = 0; token < hidden_states.rows(); ++token) {
    const auto beyond = [&](double value) {
      return std::abs(value) / first.stored.scale > 1.125 * first.element.max();
    };
    if (std::ranges::none_of(hidden_states.row(token), beyond)) continue;
    if (std::ranges::any_of(diagnoser.actual().row(token),
                            [](double value) { return !std::isnan(value); }))
      return;
    any_beyond = true;
  }
  if (any_beyond)
    diagnoser.conclude(
        {kOverflow, "values past the last code are not clamped: every token that has one is NaN"});
}

void name_tokens(Places& places, const Routing& routing, const std::vector<Shard>& shards) {
  const auto visits = [&](Range experts) {
    return [&routing, experts](Index token) {
      return std::ranges::any_of(routing.experts.row(token),
                                 [&](Index expert) { return experts.contains(expert); });
    };
  };
  places.name_rows("the tokens that are padding", [&](Index token) {
    return std::ranges::count(routing.weights.row(token), 0) == routing.top_k();
  });
  for (const Index expert :
       std::set(routing.experts.cells().begin(), routing.experts.cells().end()))
    places.name_rows(fmt::format("the tokens of expert {}", expert), visits({expert, 1}));
  for (const Shard& shard : shards)
    places.name_rows(fmt::format("the tokens of the experts on rank {}", shard.ep_rank),
                     visits(shard.experts));
}

}  // namespace

Hypotheses layer_hypotheses(const std::vector<Expert>& experts, const RoutedTokens& tokens,
                            Parallelism parallelism, LayerReference reference,
                            const Tensor* sent_weights) {
  return [&, parallelism, sent_weights, reference = std::move(reference)](Diagnoser& diagnoser) {
    name_tokens(diagnoser.places(), tokens.routing, shards_of(experts, parallelism));
    const auto outcome = [&](const std::vector<Expert>& changed) {
      return reference(changed, tokens);
    };
    const ExpertHypotheses hypotheses(diagnoser, experts, outcome);
    if (const std::optional<Quantizer>& quantizer = experts.front().up.input) {
      hypotheses.another_quantizer();
      consider_missing_clamp(diagnoser, *quantizer, tokens.hidden_states.to_grid());
      if (parallelism.ranks() == 1) consider_shuffles(diagnoser, experts, outcome);
    }
    hypotheses.gate_and_up_confused();
    consider_routing(diagnoser, tokens,
                     sent_weights == nullptr ? tokens.routing.weights : sent_weights->to_grid(),
                     parallelism.ep == 1 ? std::ssize(experts) : 0,
                     [&](const RoutedTokens& changed) { return reference(experts, changed); });
    if (parallelism.ep == 1) hypotheses.first_expert_for_all();
    hypotheses.another_activation();
    consider_formulas(diagnoser, experts, tokens);
    if (parallelism.tp > 1) {
      hypotheses.another_shard(parallelism.tp);
      diagnoser.consider({kSharding, "every rank computes the whole layer"}, [&] {
        return scaled(diagnoser.expected(), static_cast<double>(parallelism.tp));
      });
    }
    hypotheses.misread_everywhere();
    hypotheses.misread_when_fused();
    hypotheses.misread_in_one_gemm();
  };
}

Hypotheses grouped_gemm_hypotheses(const std::vector<Expert>& experts, const Routing& routing,
                                   std::function<Estimates(const std::vector<Expert>&)> reference) {
  return [&, reference = std::move(reference)](Diagnoser& diagnoser) {
    const auto chosen = routing.experts.cells();
    for (const Index expert : std::set(chosen.begin(), chosen.end()))
      diagnoser.places().name_rows(fmt::format("the slots of expert {}", expert),
                                   [&](Index slot) { return chosen[slot] == expert; });
    const ExpertHypotheses hypotheses(diagnoser, experts, reference);
    hypotheses.gate_and_up_confused();
    hypotheses.misread_everywhere();
    hypotheses.misread_when_fused();
  };
}

std::vector<std::pair<Cause, Activation>> mistaken_activations(const Activation& right) {
  using enum Activation::Kind;
  std::vector<std::pair<Cause, Activation>> mistakes;
  if (right.limit != 0)
    mistakes.push_back({{kActivation, "the activation's limit is not applied"}, {right.kind}});
  if (right.kind == kGptOss) return mistakes;
  for (const double limit : {7, 10}) {
    if (limit == right.limit) continue;
    mistakes.push_back(
        {{kActivation, fmt::format("gate and up are clamped at {}", limit)}, {right.kind, limit}});
  }
  for (const Activation::Kind kind : {kSilu, kGelu, kGeluTanh, kRelu2}) {
    if (kind == right.kind) continue;
    mistakes.push_back(
        {{kActivation, fmt::format("the activation is {}, not {}", kActivationNames(kind),
                                   kActivationNames(right.kind))},
         {kind, right.limit}});
  }
  return mistakes;
}

}  // namespace qc

#include "suites/moe/stage_mistakes.hpp"

#include <cmath>

#include "references/ops/block.hpp"
#include "suites/common/layer_mistakes.hpp"
#include "suites/harness/diagnosis/diagnoser.hpp"

namespace qc {
namespace {

using enum MistakeKind;

/// Sigmoid plus bias, for the experts that `chosen` has a weight for.
Estimates biased_weights(const Estimates& chosen, const Grid<double>& logits,
                         const std::vector<double>& bias, bool renormalize) {
  constexpr double kRelativeError = 1e-5;
  Estimates weights(chosen.rows(), chosen.cols());
  for (Index token = 0; token < weights.rows(); ++token) {
    double total = 0;
    for (Index expert = 0; expert < weights.cols(); ++expert) {
      if (chosen(token, expert).value == 0) continue;
      weights(token, expert).value = 1 / (1 + std::exp(-logits(token, expert))) + bias[expert];
      total += weights(token, expert).value;
    }
    for (Estimate& weight : weights.row(token)) {
      weight.value /= renormalize ? total : 1;
      weight.add_error(kRelativeError * weight.value);
    }
  }
  return weights;
}

}  // namespace

Hypotheses router_hypotheses(const Grid<double>& logits, const std::vector<double>& bias,
                             Index top_k, bool renormalize, double scaling) {
  return [=, &logits, &bias](Diagnoser& diagnoser) {
    diagnoser.consider({kRouting, "the routed scaling factor is not applied"},
                       [&] { return scaled(diagnoser.expected(), 1 / scaling); });
    diagnoser.consider({kRouting, "the routed scaling factor is applied twice"},
                       [&] { return scaled(diagnoser.expected(), scaling); });
    diagnoser.consider(
        {kRouting, renormalize ? "the weights are not renormalized"
                               : "the weights are renormalized, though that was not asked for"},
        [&] {
          Estimates weights = routing_table(logits, top_k, !renormalize);
          for (Estimate& weight : weights.cells()) weight = weight * Estimate{scaling};
          return weights;
        });
    if (!bias.empty()) {
      diagnoser.consider(
          {kRouting, "the bias that is only for choosing experts is left in their weights"}, [&] {
            return scaled(biased_weights(diagnoser.expected(), logits, bias, renormalize), scaling);
          });
    }
    for (const double factor : {1.0, scaling}) {
      diagnoser.consider({kRouting, "the weights are the raw logits, without a softmax"}, [&] {
        Estimates weights = diagnoser.expected();
        for (Index i = 0; Estimate& weight : weights.cells()) {
          if (weight.value != 0) weight = Estimate{logits.cells()[i]} * Estimate{factor};
          ++i;
        }
        return weights;
      });
    }
  };
}

Hypotheses activation_hypotheses(const MoeReference& reference, const Tensor& input,
                                 const Activation& activation) {
  return [&](Diagnoser& diagnoser) {
    const Grid<double> right = input.to_grid();
    for (const auto& [cause, other] : mistaken_activations(activation))
      diagnoser.consider(cause, [&, &wrong = other] { return reference.activation(right, wrong); });
    if (!activation.gated()) return;
    const Index units = right.cols() / 2;
    const auto rearranged = [&](const std::string& words,
                                const std::function<Index(Index)>& source) {
      diagnoser.consider({kActivation, words}, [&] {
        Grid<double> moved = right;
        for (Index row = 0; row < right.rows(); ++row) {
          for (Index col = 0; col < right.cols(); ++col) moved(row, col) = right(row, source(col));
        }
        return reference.activation(moved, activation);
      });
    };
    rearranged("gate and up are swapped", [&](Index col) { return (col + units) % right.cols(); });
    rearranged("gate and up are read as interleaved, not as halves",
               [&](Index col) { return col % units * 2 + col / units; });
  };
}

Hypotheses reduction_hypotheses(const MoeReference& reference, const Tensor& input,
                                const Grid<double>& weights) {
  return [&](Diagnoser& diagnoser) {
    const auto weighted = [&](const std::string& words, double power) {
      diagnoser.consider({kRouting, words}, [&] {
        Grid<double> changed = weights;
        for (double& weight : changed.cells()) weight = std::pow(weight, power);
        return reference.reduce(input.to_grid(), changed);
      });
    };
    weighted("the router weights are not applied", 0);
    weighted("the router weights are applied twice", 2);
  };
}

Hypotheses block_hypotheses(const MoeBlock& block, const Grid<double>& hidden_states, DType dtype,
                            const Numerics& numerics) {
  return [&, dtype](Diagnoser& diagnoser) {
    const auto consider = [&](bool applies, const std::string& words, const auto& change,
                              double factor = 1) {
      if (!applies) return;
      diagnoser.consider({kRouting, words}, [&] {
        MoeBlock wrong = block;
        change(wrong);
        return scaled(BlockReference(wrong, dtype, numerics).forward(hidden_states), factor);
      });
    };
    const Router& router = block.router;
    const auto unscaled = [](MoeBlock& b) { b.router.scaling = 1; };
    consider(router.scaling != 1, "the routed scaling factor is not applied", unscaled);
    consider(router.scaling != 1, "the routed scaling factor is applied twice",
             [](MoeBlock& b) { b.router.scaling *= b.router.scaling; });
    consider(router.scaling != 1, "the routed scaling factor is applied to the shared expert too",
             unscaled, router.scaling);
    consider(true,
             router.renormalize ? "the weights are not renormalized"
                                : "the weights are renormalized, though that was not asked for",
             [](MoeBlock& b) { b.router.renormalize = !b.router.renormalize; });
    consider(!router.choice_bias.empty(), "the bias for choosing experts is not applied",
             [](MoeBlock& b) { b.router.choice_bias.clear(); });
    // A few tokens cannot tell these two apart.
    const std::string of_groups =
        "the groups are ignored, or are ranked by their best expert alone";
    consider(router.groups != 1, of_groups,
             [](MoeBlock& b) { b.router.top_groups = b.router.groups; });
    consider(router.groups != 1, of_groups, [](MoeBlock& b) { b.router.group_leaders = 1; });
    consider(block.shared.has_value(), "the shared expert is left out",
             [](MoeBlock& b) { b.shared.reset(); });
    consider(block.shared_gate.has_value(), "the shared expert's gate is not applied",
             [](MoeBlock& b) { b.shared_gate.reset(); });
  };
}

}  // namespace qc

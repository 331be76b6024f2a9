#include "suites/common/token_mistakes.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace qc {
namespace {

using enum MistakeKind;
/// Gives an entry for a token and one of its choices.
template <class T>
using BySlot = std::function<T(Index token, Index choice)>;

template <class T>
void fill(Grid<T>& slots, const BySlot<T>& entry) {
  for (Index slot = 0; T& cell : slots.cells()) {
    cell = entry(slot / slots.cols(), slot % slots.cols());
    ++slot;
  }
}

double sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

/// A unit's value, from its gate, its up and the router weight, and before that weight.
using Formula = double (*)(double g, double u, double weight);

constexpr auto kFormulas = std::to_array<std::tuple<MistakeKind, const char*, Formula>>({
    {kActivation, "no activation is applied to gate",
     [](double g, double u, double) { return g * u; }},
    {kActivation, "the activation is sigmoid, without its factor of gate",
     [](double g, double u, double) { return sigmoid(g) * u; }},
    {kActivation, "the activation is relu",
     [](double g, double u, double) { return std::max(g, 0.0) * u; }},
    {kActivation, "the activation is tanh",
     [](double g, double u, double) { return std::tanh(g) * u; }},
    {kActivation, "the exponent in SiLU has the wrong sign",
     [](double g, double u, double) { return g * sigmoid(-g) * u; }},
    {kActivation, "the sigmoid takes 1.702 times gate, as in gpt-oss",
     [](double g, double u, double) { return g * sigmoid(kGptOssAlpha * g) * u; }},
    {kActivation, "1 is added to up, as in gpt-oss",
     [](double g, double u, double) { return g * sigmoid(g) * (u + 1); }},
    {kActivation, "SiLU is applied to the product of gate and up",
     [](double g, double u, double) { return g * u * sigmoid(g * u); }},
    {kActivation, "SiLU is applied to up too",
     [](double g, double u, double) { return g * sigmoid(g) * u * sigmoid(u); }},
    {kActivation, "SiLU is applied twice",
     [](double g, double u, double) { return g * sigmoid(g) * sigmoid(g * sigmoid(g)) * u; }},
    {kActivation, "up is added, not multiplied",
     [](double g, double u, double) { return g * sigmoid(g) + u; }},
    {kActivation, "up is left out", [](double g, double, double) { return g * sigmoid(g); }},
    {kRouting, "the router weights are applied to the input, not to the output",
     [](double g, double u, double weight) { return g * sigmoid(weight * g) * weight * u; }},
    {kRouting, "the router weights are applied to gate, before its activation",
     [](double g, double u, double weight) { return g * sigmoid(weight * g) * u; }},
});

std::vector<double> product(const WeightMatrix& weights, std::span<const double> x) {
  std::vector<double> row(weights.cols());
  std::vector<double> y(weights.rows());
  for (Index index = 0; double& sum : y) {
    weights.dequantize_row(index++, row);
    sum = std::inner_product(row.begin(), row.end(), x.begin(), 0.0);
  }
  return y;
}

/// Its errors are those of the right result, in proportion to the size of each token's values.
Estimates computed_by(Formula formula, const std::vector<Expert>& experts,
                      const RoutedTokens& tokens, Estimates right) {
  const Grid<double> x = tokens.hidden_states.to_grid();
  for (Index token = 0; token < x.rows(); ++token) {
    std::vector<double> y(x.cols());
    for (Index choice = 0; choice < tokens.routing.top_k(); ++choice) {
      const double weight = tokens.routing.weights(token, choice);
      if (weight == 0) continue;
      const Expert& expert = experts.at(tokens.routing.experts(token, choice));
      std::vector<double> units = product(*expert.gate.weights, x.row(token));
      std::ranges::transform(units, product(*expert.up.weights, x.row(token)), units.begin(),
                             [&](double g, double u) { return weight * formula(g, u, weight); });
      std::ranges::transform(y, product(*expert.down.weights, units), y.begin(), std::plus());
    }
    double right_size = 0;
    for (const Estimate& cell : right.row(token)) right_size += std::abs(cell.value);
    double size = 0;
    for (const double value : y) size += std::abs(value);
    double bound = 0;
    for (const Estimate& cell : right.row(token)) bound = std::max(bound, cell.bound());
    for (Index col = 0; Estimate& cell : right.row(token)) {
      cell = {y[col++]};
      if (right_size > 0) cell.add_error(2 * bound * size / right_size);
    }
  }
  return right;
}

}  // namespace

void consider_routing(Diagnoser& diagnoser, const RoutedTokens& tokens, const Grid<double>& sent,
                      Index experts,
                      const std::function<Estimates(const RoutedTokens&)>& reference) {
  const Grid<double>& right = tokens.routing.weights;
  const Grid<Index>& ids = tokens.routing.experts;
  const Index last = right.cols() - 1;
  const auto weighted = [&](const std::string& words, const BySlot<double>& weight) {
    diagnoser.consider({kRouting, words}, [&] {
      RoutedTokens changed = tokens;
      fill(changed.routing.weights, weight);
      return reference(changed);
    });
  };
  const auto routed = [&](const std::string& words, const BySlot<Index>& expert) {
    diagnoser.consider({kRouting, words}, [&] {
      RoutedTokens changed = tokens;
      fill(changed.routing.experts, expert);
      return reference(changed);
    });
  };
  weighted("the router weights are not applied", [](Index, Index) { return 1.0; });
  weighted("the router weights are applied twice",
           [&](Index token, Index choice) { return right(token, choice) * sent(token, choice); });
  weighted(
      "the router weights are renormalized, though they are final", [&](Index token, Index choice) {
        return right(token, choice) / std::reduce(right.row(token).begin(), right.row(token).end());
      });
  weighted("the experts are averaged, without their router weights",
           [&](Index, Index) { return 1.0 / static_cast<double>(right.cols()); });
  weighted("the sum is divided by the number of choices", [&](Index token, Index choice) {
    return right(token, choice) / static_cast<double>(right.cols());
  });
  weighted("each token's first router weight is used for all its experts",
           [&](Index token, Index) { return right(token, 0); });
  weighted("each token's router weights are in reverse",
           [&](Index token, Index choice) { return right(token, last - choice); });
  weighted("the first token's router weights are used for all tokens",
           [&](Index, Index choice) { return right(0, choice); });
  weighted("the router weights are read as column-major",
           [&](Index token, Index choice) { return right.cells()[choice * right.rows() + token]; });
  weighted("the router weights are indexed by the token alone",
           [&](Index token, Index) { return right.cells()[token]; });
  if (experts == 0) return;

  const auto only = [&](const std::string& words, const BySlot<bool>& is_added) {
    weighted(words, [&](Index token, Index choice) {
      return is_added(token, choice) ? right(token, choice) : 0;
    });
  };
  only("each token's last expert is left out", [&](Index, Index choice) { return choice != last; });
  only("each token's first expert is left out", [](Index, Index choice) { return choice != 0; });
  only("only each token's first expert is added", [](Index, Index choice) { return choice == 0; });
  only("each expert's output overwrites the one before",
       [&](Index, Index choice) { return choice == last; });
  only("expert 0 is left out", [&](Index token, Index choice) { return ids(token, choice) != 0; });
  only("the layer's last expert is left out",
       [&](Index token, Index choice) { return ids(token, choice) != experts - 1; });
  for (const Index most : {2, 4, 8}) {
    only("choices past the first " + std::to_string(most) + " are left out",
         [=](Index, Index choice) { return choice < most; });
  }
  if (std::ranges::any_of(ids.cells(), [&](Index id) { return id < 0 || id >= experts; })) return;
  routed("each token's first expert serves for all its choices",
         [&](Index token, Index) { return ids(token, 0); });
  routed("the first token's experts are used for all tokens",
         [&](Index, Index choice) { return ids(0, choice); });
  routed("the experts' ids are read as column-major",
         [&](Index token, Index choice) { return ids.cells()[choice * ids.rows() + token]; });
  routed("a choice's position is taken for its expert", [](Index, Index choice) { return choice; });
  routed("each expert's id is one too high",
         [&](Index token, Index choice) { return (ids(token, choice) + 1) % experts; });
  routed("each expert's id is one too low",
         [&](Index token, Index choice) { return (ids(token, choice) + experts - 1) % experts; });
  routed("each expert's id is one too low",
         [&](Index token, Index choice) { return std::max<Index>(ids(token, choice) - 1, 0); });
  diagnoser.consider({kRouting, "the first token's input is used for all tokens"}, [&] {
    RoutedTokens changed = tokens;
    const Tensor& x = tokens.hidden_states;
    changed.hidden_states =
        Tensor::generate(x.dtype(), x.shape(), [&](Index i) { return x.at(i % x.shape().back()); });
    return reference(changed);
  });
}

void consider_formulas(Diagnoser& diagnoser, const std::vector<Expert>& experts,
                       const RoutedTokens& tokens) {
  const Expert& first = experts.front();
  if (first.activation.kind != Activation::Kind::kSilu || first.activation.limit != 0 ||
      !first.down.bias.empty())
    return;
  for (const auto& [kind, words, formula] : kFormulas) {
    diagnoser.consider({kind, words}, [&, wrong = formula] {
      return computed_by(wrong, experts, tokens, diagnoser.expected());
    });
  }
}

}  // namespace qc

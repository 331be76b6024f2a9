#include "suites/common/layer_mistakes.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include <fmt/core.h>

#include "suites/harness/diagnosis/inquiry.hpp"
#include "suites/common/weight_mistakes.hpp"

namespace qc {
namespace {

using enum MistakeKind;
using Projections = std::vector<SharedWeights Expert::*>;

/// A group that straddles two ranks is halved, and each scale should then come twice in a row.
WeightMistake halved_groups_tiled() {
  return {{kSharding,
           "groups are halved to fit the ranks, and the row of scales is repeated, not each scale"},
          [](const WeightMatrix& matrix) {
            return facts_of(matrix) != nullptr && facts_of(matrix)->scheme.group_size > 1;
          },
          [](StoredRow& row) {
            const QuantizedMatrix& facts = *row.facts;
            for (Index col = 0; col < row.size(); ++col) {
              const Index group = col / (facts.scheme.group_size / 2) % facts.groups();
              row.scales[col] = facts.scales(facts.block_of(row.index), group);
              row.zeros[col] = facts.zeros(facts.block_of(row.index), group);
            }
          }};
}

/// Tries mistakes in the experts, whatever is computed from them.
class ExpertSuspects {
 public:
  ExpertSuspects(Inquiry& inquiry, const std::vector<Expert>& experts,
                 std::function<Estimates(const std::vector<Expert>&)> reference)
      : inquiry_(inquiry), experts_(experts), reference_(std::move(reference)) {}

  void changed(const Cause& cause, const std::function<void(Expert&)>& change) const {
    inquiry_.suspect(cause, [&] {
      std::vector<Expert> experts = experts_;
      std::ranges::for_each(experts, change);
      return reference_(experts);
    });
  }

  void misread(const WeightMistake& mistake, const Projections& projections,
               const std::string& prefix = "") const {
    const auto applies = [&](SharedWeights Expert::* projection) {
      return mistake.applies(*(experts_.front().*projection));
    };
    if (std::ranges::none_of(projections, applies)) return;
    changed({mistake.cause.kind, prefix + mistake.cause.words}, [&](Expert& expert) {
      for (const auto projection : projections)
        expert.*projection = mistake.applied_to(expert.*projection);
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
    }
  }

  /// A mistake that moves things across rows acts on gate and up as one matrix.
  void misread_when_fused() const {
    const Expert& first = experts_.front();
    if (!first.activation.gated() || !fused({first.gate, first.up})) return;
    for (const WeightMistake& mistake : weight_mistakes()) {
      if (!mistake.applies(*first.gate) ||
          (mistake.cause.kind != kPackedLayout && mistake.cause.kind != kScaleLayout))
        continue;
      changed(mistake.cause, [&](Expert& expert) {
        const Index units = expert.intermediate();
        if (const SharedWeights both = fused({expert.gate, expert.up})) {
          expert.gate = some_rows(mistake.applied_to(both), {0, units}, 1);
          expert.up = some_rows(mistake.applied_to(both), {units, units}, 1);
        }
        expert.down = mistake.applied_to(expert.down);
      });
    }
  }

  void gate_and_up_confused() const {
    changed({kActivation, "gate and up are swapped"},
            [](Expert& expert) { std::swap(expert.gate, expert.up); });
    if (facts_of(*experts_.front().gate) == nullptr || facts_of(*experts_.front().up) == nullptr)
      return;
    changed({kScaleEncoding, "up is given the global scale of gate"}, [](Expert& expert) {
      const double factor =
          facts_of(*expert.gate)->matrix_scale / facts_of(*expert.up)->matrix_scale;
      const auto rescale = [=](StoredRow& row) {
        for (double& scale : row.scales) scale *= factor;
      };
      expert.up = WeightMistake{{}, facts_of, rescale}.applied_to(expert.up);
    });
  }

  void another_activation() const {
    const Expert& first = experts_.front();
    if (!first.gpt_oss) {
      for (const auto& [cause, activation] : mistaken_activations(first.activation))
        changed(cause, [&wrong = activation](Expert& expert) { expert.activation = wrong; });
      return;
    }
    const auto with_terms = [&](const std::string& words, void (*change)(GptOssTerms&)) {
      changed({kActivation, words}, [&](Expert& expert) {
        GptOssTerms terms = *expert.gpt_oss;
        change(terms);
        expert.gpt_oss = std::make_shared<GptOssTerms>(std::move(terms));
      });
    };
    with_terms("the activation's limit is not applied",
               [](GptOssTerms& terms) { terms.limit = kFloat32.max(); });
    with_terms("the biases are not added", [](GptOssTerms& terms) {
      for (std::vector<double>* bias : {&terms.gate_bias, &terms.up_bias, &terms.down_bias})
        std::ranges::fill(*bias, 0);
    });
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
      expert.gate = rows.applied_to(expert.gate);
      expert.up = rows.applied_to(expert.up);
      expert.down = cols.applied_to(expert.down);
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
  Inquiry& inquiry_;
  const std::vector<Expert>& experts_;
  std::function<Estimates(const std::vector<Expert>&)> reference_;
};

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

void suspect_routing(Inquiry& inquiry, const RoutedTokens& tokens, const Grid<double>& sent,
                     bool one_rank,
                     const std::function<Estimates(const RoutedTokens&)>& reference) {
  const Grid<double>& right = tokens.routing.weights;
  const auto weighted = [&](const std::string& words,
                            const std::function<double(Index, Index)>& weight) {
    inquiry.suspect({kRouting, words}, [&] {
      RoutedTokens changed = tokens;
      for (Index slot = 0; double& cell : changed.routing.weights.cells()) {
        cell = weight(slot / right.cols(), slot % right.cols());
        ++slot;
      }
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
  weighted("each token's first router weight is used for all its experts",
           [&](Index token, Index) { return right(token, 0); });
  weighted("the first token's router weights are used for all tokens",
           [&](Index, Index choice) { return right(0, choice); });
  // Across ranks, a missing expert may as well be one that no rank holds.
  if (!one_rank) return;
  const Index last = right.cols() - 1;
  weighted("each token's last expert is left out",
           [&](Index token, Index choice) { return choice == last ? 0 : right(token, choice); });
  weighted("only each token's first expert is added",
           [&](Index token, Index choice) { return choice == 0 ? right(token, choice) : 0; });
  weighted("each expert's output overwrites the one before",
           [&](Index token, Index choice) { return choice == last ? right(token, choice) : 0; });
  inquiry.suspect({kRouting, "the first expert's weights are used for all experts"}, [&] {
    RoutedTokens changed = tokens;
    std::ranges::fill(changed.routing.experts.cells(), 0);
    return reference(changed);
  });
}

}  // namespace

Suspects layer_suspects(const std::vector<Expert>& experts, const RoutedTokens& tokens,
                        Parallelism parallelism, LayerReference reference,
                        const Tensor* sent_weights) {
  return [&, parallelism, sent_weights, reference = std::move(reference)](Inquiry& inquiry) {
    name_tokens(inquiry.places(), tokens.routing, shards_of(experts, parallelism));
    const ExpertSuspects suspects(inquiry, experts, [&](const std::vector<Expert>& changed) {
      return reference(changed, tokens);
    });
    suspects.gate_and_up_confused();
    suspect_routing(inquiry, tokens,
                    sent_weights == nullptr ? tokens.routing.weights : sent_weights->to_grid(),
                    parallelism.ep == 1,
                    [&](const RoutedTokens& changed) { return reference(experts, changed); });
    suspects.another_activation();
    if (parallelism.tp > 1) {
      suspects.another_shard(parallelism.tp);
      inquiry.suspect({kSharding, "every rank computes the whole layer"}, [&] {
        return scaled(inquiry.expected(), static_cast<double>(parallelism.tp));
      });
    }
    suspects.misread_everywhere();
    suspects.misread_when_fused();
    suspects.misread_in_one_gemm();
  };
}

Suspects grouped_gemm_suspects(const std::vector<Expert>& experts, const Routing& routing,
                               std::function<Estimates(const std::vector<Expert>&)> reference) {
  return [&, reference = std::move(reference)](Inquiry& inquiry) {
    const auto chosen = routing.experts.cells();
    for (const Index expert : std::set(chosen.begin(), chosen.end()))
      inquiry.places().name_rows(fmt::format("the slots of expert {}", expert),
                                 [&](Index slot) { return chosen[slot] == expert; });
    const ExpertSuspects suspects(inquiry, experts, reference);
    suspects.gate_and_up_confused();
    suspects.misread_everywhere();
    suspects.misread_when_fused();
  };
}

std::vector<std::pair<Cause, Activation>> mistaken_activations(const Activation& right) {
  using enum Activation::Kind;
  std::vector<std::pair<Cause, Activation>> mistakes;
  if (right.limit != 0)
    mistakes.push_back({{kActivation, "the activation's limit is not applied"}, {right.kind}});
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

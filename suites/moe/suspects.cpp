#include "suites/moe/suspects.hpp"

#include <algorithm>

#include "suites/harness/diagnosis/inquiry.hpp"
#include "suites/harness/diagnosis/weight_mistakes.hpp"

namespace qc {

Suspects layer_suspects(const std::vector<Expert>& experts, const RoutedTokens& tokens,
                        Parallelism /*parallelism*/, LayerReference reference) {
  return [&experts, &tokens, reference = std::move(reference)](Inquiry& inquiry) {
    const auto with_experts = [&](const Cause& cause, const std::function<void(Expert&)>& change) {
      inquiry.suspect(cause, [&] {
        std::vector<Expert> changed = experts;
        std::ranges::for_each(changed, change);
        return reference(changed, tokens);
      });
    };
    with_experts({MistakeKind::kActivation, "gate and up are swapped"},
                 [](Expert& expert) { std::swap(expert.gate, expert.up); });
    inquiry.suspect({MistakeKind::kRouting, "the router weights are not applied"}, [&] {
      RoutedTokens unweighted = tokens;
      std::ranges::fill(unweighted.routing.weights.cells(), 1);
      return reference(experts, unweighted);
    });
    for (const WeightMistake& mistake : weight_mistakes()) {
      with_experts({mistake.kind, std::string(mistake.cause)}, [&](Expert& expert) {
        for (SharedWeights* matrix : {&expert.gate, &expert.up, &expert.down})
          *matrix = mistake.applied_to(*matrix);
      });
    }
  };
}

}  // namespace qc

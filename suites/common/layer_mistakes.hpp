// The mistakes that are tried on a wrong output of a mixture-of-experts layer.
// What each function is given must outlive what it returns.
#pragma once

#include <functional>
#include <vector>

#include "generators/cases/moe/data.hpp"
#include "references/ops/moe.hpp"
#include "suites/harness/check/trial.hpp"

namespace qc {

using LayerReference = std::function<Estimates(const std::vector<Expert>&, const RoutedTokens&)>;

/// `sent_weights` are the router weights of the call, where `tokens` has them folded in.
Hypotheses layer_hypotheses(const std::vector<Expert>& experts, const RoutedTokens& tokens,
                            Parallelism parallelism, LayerReference reference,
                            const Tensor* sent_weights = nullptr);

/// For one grouped GEMM, with a row for each slot of `routing`.
Hypotheses grouped_gemm_hypotheses(const std::vector<Expert>& experts, const Routing& routing,
                                   std::function<Estimates(const std::vector<Expert>&)> reference);

/// Ways to get an activation wrong, each with the one that is then computed.
std::vector<std::pair<Cause, Activation>> mistaken_activations(const Activation& right);

}  // namespace qc

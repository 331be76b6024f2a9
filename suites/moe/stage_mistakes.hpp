// The mistakes that are tried on a wrong output of a stage that has no weights, or of a block.
// What each function is given must outlive what it returns.
#pragma once

#include <vector>

#include "references/ops/moe.hpp"
#include "suites/harness/check/trial.hpp"

namespace qc {

/// For a table of weights by token and expert. `bias` is empty, or a grouped router's.
Hypotheses router_hypotheses(const Grid<double>& logits, const std::vector<double>& bias,
                             Index top_k, bool renormalize, double scaling);
Hypotheses activation_hypotheses(const MoeReference& reference, const Tensor& input,
                                 const Activation& activation);
Hypotheses reduction_hypotheses(const MoeReference& reference, const Tensor& input,
                                const Grid<double>& weights);
/// For a whole block: those of the router and the shared expert. The experts have properties of
/// their own.
Hypotheses block_hypotheses(const MoeBlock& block, const Grid<double>& hidden_states, DType dtype,
                            const Numerics& numerics);

}  // namespace qc

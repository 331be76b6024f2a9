#pragma once

#include "references/bounds/estimate.hpp"
#include "references/model/modules.hpp"

namespace qc {

/// The experts that each token goes to, and with what weight. Both are [tokens, top_k].
struct Routing {
  Grid<Index> experts;
  Grid<double> weights;

  Index tokens() const { return experts.rows(); }
  Index top_k() const { return experts.cols(); }
};

/// Softmax over all experts, then the `top_k` largest, the lower index first in a tie.
Routing route_logits(const Grid<double>& logits, Index top_k, bool renormalize);

/// Routes hidden states [tokens, hidden] by a layer's router.
Routing route(const Grid<double>& hidden_states, const Router& router);

/// The weights of route_logits as [tokens, experts], zero where an expert is not chosen, with the
/// error of a float32 softmax.
Estimates routing_table(const Grid<double>& logits, Index top_k, bool renormalize);

}  // namespace qc

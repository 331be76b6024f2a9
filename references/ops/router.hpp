#pragma once

#include <span>
#include <vector>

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

/// Routes hidden states [tokens, hidden] by a layer's router.
Routing route(const Grid<double>& hidden_states, const Router& router);

/// The weights of a softmax router as [tokens, experts], zero where an expert is not chosen, with
/// the error of float32.
Estimates routing_table(const Grid<double>& logits, Index top_k, bool renormalize);

struct GroupedChoice {
  /// For each expert, with the error of float32. Zero where it is not chosen.
  std::vector<Estimate> weights;
  /// The least by which a chosen group or expert beat one that was not.
  double margin;
};

/// One token's choice by a sigmoid router.
GroupedChoice route_by_groups(std::span<const double> logits, const Router& router);

}  // namespace qc

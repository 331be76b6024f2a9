// The router of DeepSeek-V3. An expert's score is the sigmoid of its logit, and its key is that
// plus a bias. Groups are ranked by the sum of their two best keys, and the experts of the best
// groups by their keys. The weights are the scores.
#pragma once

#include <span>
#include <vector>

#include "references/bounds/estimate.hpp"

namespace qc {

struct GroupedRouter {
  /// One for each expert.
  std::vector<double> bias;
  /// Equal runs of at least two experts.
  Index groups = 1;
  Index top_groups = 1;
  Index top_k = 1;
  bool renormalize = false;
};

struct GroupedChoice {
  /// For each expert, with the error of float32. Zero where it is not chosen.
  std::vector<Estimate> weights;
  /// The least by which a chosen group or expert beat one that was not.
  double margin;
};

GroupedChoice route_by_groups(std::span<const double> logits, const GroupedRouter& router);

}  // namespace qc

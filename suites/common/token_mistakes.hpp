// The mistakes of a mixture-of-experts layer that leave its weights as they are.
#pragma once

#include <functional>
#include <vector>

#include "generators/cases/moe/data.hpp"
#include "references/ops/moe.hpp"
#include "suites/harness/diagnosis/diagnoser.hpp"

namespace qc {

/// `sent` are the router weights of the call. `experts` is their number, or 0 if they are on
/// several ranks, where a missing expert may as well be one that no rank holds.
void consider_routing(Diagnoser& diagnoser, const RoutedTokens& tokens, const Grid<double>& sent,
                      Index experts,
                      const std::function<Estimates(const RoutedTokens&)>& reference);

/// Slips in SiLU's formula, which give no activation that a model has.
void consider_formulas(Diagnoser& diagnoser, const std::vector<Expert>& experts,
                       const RoutedTokens& tokens);

}  // namespace qc

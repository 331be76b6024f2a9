// The mistakes that are tried on a wrong output of a mixture-of-experts layer.
// What each function is given must outlive what it returns.
#pragma once

#include <functional>
#include <vector>

#include "generators/moe/data.hpp"
#include "references/ops/moe.hpp"
#include "suites/harness/trial.hpp"

namespace qc {

using LayerReference = std::function<Estimates(const std::vector<Expert>&, const RoutedTokens&)>;

Suspects layer_suspects(const std::vector<Expert>& experts, const RoutedTokens& tokens,
                        Parallelism parallelism, LayerReference reference);

}  // namespace qc

#include "generators/cases/moe/sample.hpp"

#include <map>
#include <set>

namespace qc {

Index affordable_tokens(Index top_k, Index hidden, Index intermediate) {
  constexpr Index kMultiplyAdds = Index{1} << 35;
  return std::clamp<Index>(kMultiplyAdds / (3 * top_k * hidden * intermediate), 64, 1024);
}

std::vector<Index> sample_tokens(const Routing& routing, Index wanted, Random random) {
  const Index count = routing.tokens();
  std::set<Index> chosen;
  if (count > wanted) {
    chosen = {count - 2, count - 1};
    for (Index power = 1; power < count; power *= 2) chosen.insert({power - 1, power});
    std::map<Index, Index> last_token;
    for (Index slot = 0; const Index expert : routing.experts.cells())
      last_token[expert] = slot++ / routing.top_k();
    for (const auto& [expert, token] : last_token) chosen.insert(token);
  }
  const Index size = std::max(wanted, std::ssize(chosen) + wanted / 4);
  for (const Index token : random.permutation(count)) {
    if (std::ssize(chosen) < size) chosen.insert(token);
  }
  return {chosen.begin(), chosen.end()};
}

RoutedTokens tokens_at(const RoutedTokens& tokens, const std::vector<Index>& rows) {
  return {Tensor::from_grid(tokens.hidden_states.dtype(),
                            rows_at(tokens.hidden_states.to_grid(), rows)),
          {rows_at(tokens.routing.experts, rows), rows_at(tokens.routing.weights, rows)}};
}

}  // namespace qc

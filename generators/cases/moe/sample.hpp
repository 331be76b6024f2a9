// Which tokens are compared, where the reference for all would cost too much.
#pragma once

#include <algorithm>
#include <vector>

#include "generators/cases/moe/data.hpp"

namespace qc {

/// How many tokens' reference is worth its time and memory.
Index affordable_tokens(Index top_k, Index hidden, Index intermediate);

/// In rising order. All tokens, if they are at most `wanted`. Otherwise the edges, and others at
/// random until there are `wanted`, but at least a quarter of that many. The edges are the first
/// and the last two tokens, both sides of each power of two, and each expert's last token, which is
/// in the tail of its tiles.
std::vector<Index> sample_tokens(const Routing& routing, Index wanted, Random random);

template <class T>
Grid<T> rows_at(const Grid<T>& grid, const std::vector<Index>& rows) {
  Grid<T> chosen(std::ssize(rows), grid.cols());
  for (Index i = 0; const Index row : rows)
    std::ranges::copy(grid.row(row), chosen.row(i++).begin());
  return chosen;
}

RoutedTokens tokens_at(const RoutedTokens& tokens, const std::vector<Index>& rows);

}  // namespace qc

// What each operation means: its float64 value in Eigen, with no bound and no thought for speed.
// The references that give bounds, and the products in fast/, are tested against these.
#pragma once

#include <span>
#include <vector>

#include <Eigen/Core>

#include "references/model/modules.hpp"
#include "references/ops/router.hpp"

namespace qc::plain {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Row = Eigen::RowVectorXd;

inline Eigen::Map<const Matrix> view(const Grid<double>& grid) {
  return {grid.cells().data(), grid.rows(), grid.cols()};
}
inline Eigen::Map<Matrix> view(Grid<double>& grid) {
  return {grid.cells().data(), grid.rows(), grid.cols()};
}
inline Eigen::Map<const Row> view(std::span<const double> values) {
  return {values.data(), std::ssize(values)};
}
Grid<double> to_grid(const Matrix& matrix);

/// scale · (code − zero point). The scales and zero points are [blocks of rows, groups of columns].
Matrix dequantized(const Matrix& codes, const Matrix& scales, const Matrix& zero_points,
                   const std::vector<Index>& block_of_row, const std::vector<Index>& group_of_col);
/// [M, K] to [M, N]. It holds the layer's whole dequantized matrix.
Matrix linear(const Matrix& x, const Linear& layer);

Matrix sigmoid(const Matrix& x);
/// `gate` is not used by an activation that has none.
Matrix activated(const Activation& activation, const Matrix& gate, const Matrix& up);
/// x / sqrt(mean(x²) + epsilon) · weight, along each row.
Matrix rms_norm(const Matrix& x, const Row& weight, double epsilon);
Matrix rms_norm(const Matrix& x, const RmsNorm& norm);

/// Where the `count` largest keys are: the largest first, and the lower index first in a tie.
std::vector<Index> largest(const Row& keys, Index count);

/// One token's score for each expert.
Row scores_of(const Row& logits, const Router& router);

/// What a router ranks by.
struct GroupedKeys {
  /// The sum of each group's best keys.
  Row groups;
  /// Each score plus its bias, or -∞ outside the best groups.
  Row experts;
};
GroupedKeys grouped_keys(const Row& scores, const Router& router);

/// Chooses and weights experts by their logits [tokens, experts], which include the router's bias.
Routing route(const Matrix& logits, const Router& router);

/// Each token's outputs, weighted and added: [tokens · top_k, hidden] to [tokens, hidden].
Matrix top_k_sum(const Matrix& expert_outputs, const Matrix& weights);
/// A whole layer of routed experts on one rank. All quantize their inputs as the first does.
Matrix moe(const Matrix& x, std::span<const Expert> experts, const Routing& routing);

}  // namespace qc::plain

#include "generators/cases/linear/completion_model.hpp"

#include <cmath>

namespace qc {
namespace {

void add_scaled(Estimate& sum, const Estimate& term, double factor) {
  sum = sum + Estimate{term.value * factor, term.worst * std::abs(factor),
                       term.variance * factor * factor};
}

}  // namespace

SmallModel::SmallModel(const BlockType& gate_up_type, const BlockType& down_type, Random random)
    : gate(make_blocks(gate_up_type, kWidth, kWidth, random.fork("gate"))),
      up(make_blocks(gate_up_type, kWidth, kWidth, random.fork("up"))),
      down(make_blocks(down_type, kWidth, kWidth, random.fork("down"))),
      random_(random),
      head_(
          random.fork("head").normal_tensor(DType::kBF16, {kVocabulary, kWidth}, 0.25).to_grid()) {}

std::vector<Index> SmallModel::prompt(Index length) {
  std::vector<Index> tokens(length);
  for (Index i = 0; i < length; ++i) tokens[i] = (19 * i + 1) % kVocabulary;
  return tokens;
}

Tensor SmallModel::embed(std::span<const Index> tokens, Index position, DType dtype) const {
  Grid<double> rows(std::ssize(tokens), kWidth);
  for (Index row = 0; row < rows.rows(); ++row) {
    Random of_token = random_.fork("token", tokens[row]);
    Random of_position = random_.fork("position", position + row);
    for (double& value : rows.row(row))
      value = 0.8 * of_token.normal() + 0.6 * of_position.normal();
  }
  return Tensor::from_grid(dtype, rows);
}

Estimates SmallModel::logits(const std::vector<Estimates>& outputs) const {
  Index positions = 0;
  for (const Estimates& step : outputs) positions += step.rows();
  std::vector<Estimate> state(kWidth);
  for (Index position = 0; const Estimates& step : outputs) {
    for (Index row = 0; row < step.rows(); ++row) {
      const double share = 1.0 / static_cast<double>(positions) + (++position == positions ? 1 : 0);
      for (Index col = 0; col < kWidth; ++col) add_scaled(state[col], step(row, col), share);
    }
  }
  Estimates result(1, kVocabulary);
  for (Index token = 0; token < kVocabulary; ++token) {
    for (Index col = 0; col < kWidth; ++col)
      add_scaled(result(0, token), state[col], head_(token, col));
  }
  return result;
}

}  // namespace qc

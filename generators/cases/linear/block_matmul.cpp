#include "generators/cases/linear/block_matmul.hpp"

namespace qc {
namespace {

void fill_on_grid(std::span<double> row, Random& random) {
  const double step = power_of_two(static_cast<int>(random.below(3)) - 7);
  for (double& value : row) value = step * static_cast<double>(random.below(255) - 127);
  for (Index first = 0; first < std::ssize(row); first += kBlockGroup)
    row[first + random.below(kBlockGroup)] = step * (random.below(2) == 0 ? 127 : -127);
}

/// The first block is never zero, so that every token has something to check.
void fill_uneven(std::span<double> row, Random& random) {
  const Index length = random.below(2) == 0 ? kBlockGroup : kSuperBlock;
  double size = 0;
  for (Index col = 0; col < std::ssize(row); ++col) {
    if (col % length == 0) {
      size = power_of_two(static_cast<int>(random.below(9)) - 6);
      if (col > 0 && random.below(3) == 0) size = 0;
    }
    row[col] = size * random.normal();
  }
}

}  // namespace

Tensor make_input(InputKind kind, DType dtype, Index tokens, Index inputs, Random random) {
  Grid<double> values(tokens, inputs);
  for (Index token = 0; token < tokens; ++token) {
    const std::span<double> row = values.row(token);
    switch (kind) {
      case InputKind::kDense:
        for (double& value : row) value = random.normal();
        break;
      case InputKind::kUniform:
        for (double& value : row) value = random.uniform(0, 1);
        break;
      case InputKind::kOnGrid: fill_on_grid(row, random); break;
      case InputKind::kUneven: fill_uneven(row, random); break;
      case InputKind::kOneHot: row[token % inputs] = (random.below(2) == 0 ? 127 : -127) / 8.0;
    }
  }
  return Tensor::from_grid(dtype, values);
}

MatmulCase MatmulCase::from(const Params& params) {
  const InputKind data =
      params.has("data") ? kInputKindNames.parse(params.text("data")) : InputKind::kDense;
  const bool square = data == InputKind::kOneHot && !params.has("tokens");
  const BlockType& type = generated_block_type(params.text("type"));
  if (params.size("inputs") % type.values != 0)
    throw InputError("the parameter 'inputs' is not a whole number of blocks");
  return {.type = &type,
          .dtype = params.dtype(),
          .tokens = params.size(square ? "inputs" : "tokens"),
          .outputs = params.size("outputs"),
          .inputs = params.size("inputs"),
          .data = data,
          .seed = params.seed()};
}

Tensor MatmulCase::input() const {
  return make_input(data, dtype, tokens, inputs, Random(seed).fork("input"));
}

SharedBlocks MatmulCase::weights(Index expert) const {
  return make_blocks(*type, outputs, inputs, Random(seed).fork("weights", expert));
}

BlockStack MatmulCase::stacked_weights(Index experts) const {
  BlockStack stack;
  for (Index expert = 0; expert < experts; ++expert) stack.push_back(weights(expert));
  return stack;
}

}  // namespace qc

// What the tests of the fast references share.
#pragma once

#include <functional>

#include <gtest/gtest.h>

#include "generators/layouts/encoder.hpp"
#include "generators/space/random.hpp"
#include "references/base/parallel.hpp"
#include "references/formats/layouts/parts.hpp"
#include "references/ops/fast/instruction_set.hpp"

namespace qc {

inline const Scheme& int4() {
  return encoder_of("compressed-tensors-int4").schemes.front();
}

/// Restores the processor's settings.
class Reference : public testing::Test {
 protected:
  ~Reference() override {
    use_instruction_set(instruction_sets().front());
    set_reference_threads(usable_cores());
  }
};

/// Integer codes as a checkpoint stores them: side by side, in as many bits as they have.
inline SharedWeights packed_weights(Index bits, Index group_size, MatrixSize size,
                                    const std::function<double(Index)>& byte_at) {
  const Scheme scheme{.weights = {.bits = bits, .group_size = group_size, .symmetric = false}};
  const Tensor codes = Tensor::generate(DType::kU8, {size.rows, size.cols * bits / 8}, byte_at);
  const auto scale = [](Index row, Index group) { return 0.01 * (row % 7 - 2.5) * (group + 1); };
  const auto zero = [bits](Index row, Index group) { return (row + 5 * group) % (1 << bits); };
  return weights_from(
      scheme, size,
      {.codes = codes_in_rows(codes, integer_levels(bits)), .scale = scale, .zero = zero});
}

inline SharedWeights random_packed_weights(Index bits, Index group_size, MatrixSize size) {
  Random random(group_size);
  return packed_weights(bits, group_size, size, [&](Index) { return random.below(256); });
}

}  // namespace qc

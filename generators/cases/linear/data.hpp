#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "generators/cases/linear/case.hpp"
#include "generators/space/random.hpp"
#include "generators/weights/quantized_matrix.hpp"
#include "references/model/modules.hpp"

namespace qc {

/// One stored matrix of a dense layer.
struct QuantizedLinear {
  std::shared_ptr<const QuantizedMatrix> weights;
  /// Empty if there is none.
  std::vector<double> bias;

  /// By suffix, as its layout stores them.
  TensorMap tensors(const InputScale& input_scale, DType dtype) const;
};

// Each is a function of the case alone. Saved cases depend on that: to make other data, add a
// parameter or a value of one, and leave what the existing ones give as it is.

/// In the order of LinearCase::shards().
std::vector<QuantizedLinear> make_shards(const LinearCase& layer);
InputScale make_input_scale(const LinearCase& layer);
/// The inputs [tokens, k] of each call, in order.
std::vector<Tensor> make_batches(const LinearCase& layer);

/// The size of every input of an exact case.
inline constexpr double kExactInput = 2;

/// Dense tokens for any layer that reads `inputs` of them in this scheme.
Tensor dense_tokens(const Scheme& scheme, const InputScale& input_scale, DType dtype, Index tokens,
                    Index inputs, Random random);

/// Writes the shards as that module of a Llama checkpoint, which holds nothing else.
void write_linear_checkpoint(const std::filesystem::path& directory, const LinearCase& layer,
                             const std::vector<QuantizedLinear>& shards);

/// A checkpoint's matrix in an unpacked scheme with the same codes and groups. Its scales are
/// rounded to what that layout holds.
QuantizedMatrix unpacked(const WeightMatrix& stored, const Scheme& scheme, DType dtype);

}  // namespace qc

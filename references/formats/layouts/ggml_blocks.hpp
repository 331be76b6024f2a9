// ggml's tensor types. A row is a run of blocks, each of which holds its own scales.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "references/base/tensor.hpp"
#include "references/quant/weight_matrix.hpp"

namespace qc {

/// The length of the shortest quantized block, and of most groups that share an offset.
inline constexpr Index kBlockGroup = 32;
inline constexpr Index kSuperBlock = 256;

struct BlockType {
  /// ggml's name in lower case, such as "q4_k".
  std::string_view id;
  /// In a GGUF file.
  Index number;
  Index values;
  Index bytes;
  /// Writes a block's values, and the offset of each group that has one. Null if we have no
  /// decoder.
  void (*decode)(const std::byte* block, double* values, double* offsets) = nullptr;
  /// The values that share an offset.
  Index offset_group = kBlockGroup;
  /// Whether kernels multiply an offset only by the exact sum of the activations' codes, and never
  /// by a sum that Q8_1 stores.
  bool exact_sums = false;
  /// Whether group scales are fractions of the block's scale, which kernels may apply by an integer
  /// division. No weight of such a type is smaller than its block's scale.
  bool fractional_scales = false;

  bool quantized() const { return values > 1; }
  Index row_bytes(Index cols) const { return cols / values * bytes; }
};

std::span<const BlockType> block_types();
/// Throws InputError for an unknown name.
const BlockType& block_type(std::string_view id);

/// A matrix in blocks. Each weight is a scaled code less its group's offset, and kernels sum those
/// two terms apart, so the bound needs the offsets too.
class BlockMatrix : public WeightMatrix {
 public:
  BlockMatrix(const BlockType& type, Index rows, Index cols)
      : WeightMatrix(rows, cols), type_(type) {}

  const BlockType& type() const { return type_; }
  /// Writes cols() values, and one offset for each of the type's offset groups.
  virtual void read_row(Index row, std::span<double> values, std::span<double> offsets) const = 0;
  /// uint8 [rows, bytes of a row]
  virtual Tensor stored() const = 0;

  void dequantize_row(Index row, std::span<double> values) const final;

 private:
  const BlockType& type_;
};

using SharedBlocks = std::shared_ptr<const BlockMatrix>;

/// `stored` is uint8 [rows, bytes of a row], and the type has a decoder.
SharedBlocks decode_blocks(const BlockType& type, Tensor stored);

}  // namespace qc

#include "references/formats/layouts/ggml_blocks.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "references/base/lookup.hpp"

namespace qc {
namespace {

int unsigned_at(const std::byte* bytes, Index index) {
  return std::to_integer<int>(bytes[index]);
}

int signed_at(const std::byte* bytes, Index index) {
  return (unsigned_at(bytes, index) ^ 0x80) - 0x80;
}

int nibble_at(const std::byte* bytes, Index index, Index half) {
  return (unsigned_at(bytes, index) >> (4 * half)) & 15;
}

double half_at(const std::byte* bytes) {
  return load_element(DType::kF16, bytes);
}

template <DType Type>
void decode_float(const std::byte* block, double* values, double* /*offsets*/) {
  *values = load_element(Type, block);
}

void decode_q4_0(const std::byte* block, double* values, double* offsets) {
  const double scale = half_at(block);
  for (Index i = 0; i < 32; ++i) values[i] = scale * (nibble_at(block + 2, i % 16, i / 16) - 8);
  *offsets = 8 * scale;
}

/// Q8_0, Q8_1 and Q8_K. The sums that the last two also hold are no part of any value.
template <DType Scale, Index CodesAt, Index Count>
void decode_q8(const std::byte* block, double* values, double* /*offsets*/) {
  const double scale = load_element(Scale, block);
  for (Index i = 0; i < Count; ++i) values[i] = scale * signed_at(block + CodesAt, i);
}

/// Twelve bytes hold eight scales (`which` is 0) and eight minimums (1), of six bits each.
int six_bit_field(const std::byte* packed, Index group, Index which) {
  if (group < 4) return unsigned_at(packed, 4 * which + group) & 63;
  return nibble_at(packed, group + 4, which) +
         16 * (unsigned_at(packed, 4 * which + group - 4) >> 6);
}

template <bool FifthBit>
void decode_q4_k_or_q5_k(const std::byte* block, double* values, double* offsets) {
  const std::byte* fifth_bits = block + 16;
  const std::byte* nibbles = block + (FifthBit ? 48 : 16);
  for (Index group = 0; group < 8; ++group) {
    const double step = half_at(block) * six_bit_field(block + 4, group, 0);
    offsets[group] = half_at(block + 2) * six_bit_field(block + 4, group, 1);
    for (Index i = 0; i < 32; ++i) {
      int code = nibble_at(nibbles, 32 * (group / 2) + i, group % 2);
      if (FifthBit) code += 16 * ((unsigned_at(fifth_bits, i) >> group) & 1);
      values[32 * group + i] = step * code - offsets[group];
    }
  }
}

/// A code's third bit is set where 4 is not taken from it.
void decode_q3_k(const std::byte* block, double* values, double* /*offsets*/) {
  const std::byte* scales = block + 96;
  for (Index group = 0; group < 16; ++group) {
    const int high = (unsigned_at(scales, 8 + group % 4) >> (2 * (group / 4))) & 3;
    const double step =
        half_at(block + 108) * (nibble_at(scales, group % 8, group / 8) + 16 * high - 32);
    for (Index i = 16 * group; i < 16 * (group + 1); ++i) {
      const int low = (unsigned_at(block + 32, 32 * (i / 128) + i % 32) >> (2 * (i / 32 % 4))) & 3;
      values[i] = step * (((unsigned_at(block, i % 32) >> (i / 32)) & 1) != 0 ? low : low - 4);
    }
  }
}

void decode_q6_k(const std::byte* block, double* values, double* /*offsets*/) {
  const double scale = half_at(block + 208);
  for (Index i = 0; i < 256; ++i) {
    const Index half = i / 128;
    const Index quarter = i / 32 % 4;
    const int low = nibble_at(block, 64 * half + 32 * (quarter % 2) + i % 32, quarter / 2);
    const int high = (unsigned_at(block + 128, 32 * half + i % 32) >> (2 * quarter)) & 3;
    values[i] = scale * signed_at(block + 192, i / 16) * (low + 16 * high - 32);
  }
}

/// Unlike the MX specification, ggml reads the exponent 255 as a number.
void decode_mxfp4(const std::byte* block, double* values, double* /*offsets*/) {
  const double scale = power_of_two(unsigned_at(block, 0) - 127);
  for (Index i = 0; i < 32; ++i)
    values[i] = scale * kE2m1fn.decode(nibble_at(block + 1, i % 16, i / 16));
}

constexpr auto kTypes = std::to_array<BlockType>({
    {"f32", 0, 1, 4, decode_float<DType::kF32>},
    {"f16", 1, 1, 2, decode_float<DType::kF16>},
    {"q4_0", 2, 32, 18, decode_q4_0},
    {"q4_1", 3, 32, 20},
    {"q5_0", 6, 32, 22},
    {"q5_1", 7, 32, 24},
    {"q8_0", 8, 32, 34, decode_q8<DType::kF16, 2, 32>},
    {"q8_1", 9, 32, 36, decode_q8<DType::kF16, 4, 32>},
    {"q2_k", 10, 256, 84},
    {"q3_k", 11, 256, 110, decode_q3_k},
    {"q4_k", 12, 256, 144, decode_q4_k_or_q5_k<false>},
    {"q5_k", 13, 256, 176, decode_q4_k_or_q5_k<true>},
    {"q6_k", 14, 256, 210, decode_q6_k},
    {"q8_k", 15, 256, 292, decode_q8<DType::kF32, 4, 256>},
    {"iq2_xxs", 16, 256, 66},
    {"iq2_xs", 17, 256, 74},
    {"iq3_xxs", 18, 256, 98},
    {"iq1_s", 19, 256, 50},
    {"iq4_nl", 20, 32, 18},
    {"iq3_s", 21, 256, 110},
    {"iq2_s", 22, 256, 82},
    {"iq4_xs", 23, 256, 136},
    {"i8", 24, 1, 1},
    {"i16", 25, 1, 2},
    {"i32", 26, 1, 4},
    {"i64", 27, 1, 8},
    {"f64", 28, 1, 8, decode_float<DType::kF64>},
    {"iq1_m", 29, 256, 56},
    {"bf16", 30, 1, 2, decode_float<DType::kBF16>},
    {"tq1_0", 34, 256, 54},
    {"tq2_0", 35, 256, 66},
    {"mxfp4", 39, 32, 17, decode_mxfp4},
    {"nvfp4", 40, 64, 36},
    {"q1_0", 41, 128, 18},
});

class DecodedBlocks final : public BlockMatrix {
 public:
  DecodedBlocks(const BlockType& type, Tensor stored)
      : BlockMatrix(type, stored.shape().at(0), stored.shape().at(1) / type.bytes * type.values),
        stored_(std::move(stored)) {}

  void read_row(Index row, std::span<double> values, std::span<double> offsets) const override {
    std::ranges::fill(offsets, 0);
    const std::byte* block = stored_.data() + row * type().row_bytes(cols());
    for (Index col = 0; col < cols(); col += type().values, block += type().bytes)
      type().decode(block, &values[col], &offsets[col / kBlockGroup]);
  }
  Tensor stored() const override { return stored_; }

 private:
  Tensor stored_;
};

}  // namespace

std::span<const BlockType> block_types() {
  return kTypes;
}

const BlockType& block_type(std::string_view id) {
  return find_by_id(kTypes, id, "ggml type");
}

void BlockMatrix::dequantize_row(Index row, std::span<double> values) const {
  std::vector<double> offsets(ceil_div(cols(), kBlockGroup));
  read_row(row, values, offsets);
}

SharedBlocks decode_blocks(const BlockType& type, Tensor stored) {
  return std::make_shared<DecodedBlocks>(type, std::move(stored));
}

}  // namespace qc

#include "references/formats/layouts/ggml_blocks.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "references/base/lookup.hpp"
#include "references/formats/layouts/ggml_fields.hpp"
#include "references/formats/layouts/ggml_iq_blocks.hpp"

namespace qc {
namespace ggml {
namespace {

template <DType Type>
void decode_float(const std::byte* block, double* values, double* /*offsets*/) {
  *values = load_element(Type, block);
}

/// Q4_0, Q4_1, Q5_0 and Q5_1. Without a minimum, the middle code is zero.
template <int Bits, bool Minimum>
void decode_q4_or_q5(const std::byte* block, double* values, double* offsets) {
  const double scale = half_at(block);
  *offsets = Minimum ? -half_at(block + 2) : scale * (1 << (Bits - 1));
  const std::byte* fifth_bits = block + (Minimum ? 4 : 2);
  const std::byte* nibbles = fifth_bits + (Bits == 5 ? 4 : 0);
  for (Index i = 0; i < 32; ++i) {
    const int high = Bits == 5 ? bits_at(fifth_bits, i, 1) : 0;
    values[i] = scale * (split_nibble_at(nibbles, i, 32) + 16 * high) - *offsets;
  }
}

void decode_q1_0(const std::byte* block, double* values, double* /*offsets*/) {
  const double scale = half_at(block);
  for (Index i = 0; i < 128; ++i) values[i] = scale * (2 * bits_at(block + 2, i, 1) - 1);
}

void decode_q2_0(const std::byte* block, double* values, double* offsets) {
  const double scale = half_at(block);
  std::fill_n(offsets, 2, scale);
  for (Index i = 0; i < 64; ++i) values[i] = scale * (bits_at(block + 2, 2 * i, 2) - 1);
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

/// Each 32 bytes hold 128 codes of two bits: the first 32 in their lowest bits, and so on.
int two_bit_code(const std::byte* codes, Index index) {
  return bits_at(codes + 32 * (index / 128) + index % 32, 2 * (index / 32 % 4), 2);
}

void decode_q2_k(const std::byte* block, double* values, double* offsets) {
  for (Index group = 0; group < 16; ++group) {
    const double step = half_at(block + 80) * nibble_at(block, group, 0);
    offsets[group] = half_at(block + 82) * nibble_at(block, group, 1);
    for (Index i = 16 * group; i < 16 * (group + 1); ++i)
      values[i] = step * two_bit_code(block + 16, i) - offsets[group];
  }
}

/// A code's third bit is set where 4 is not taken from it.
void decode_q3_k(const std::byte* block, double* values, double* offsets) {
  const std::byte* scales = block + 96;
  for (Index group = 0; group < 16; ++group) {
    const int high = (unsigned_at(scales, 8 + group % 4) >> (2 * (group / 4))) & 3;
    const double step =
        half_at(block + 108) * (nibble_at(scales, group % 8, group / 8) + 16 * high - 32);
    offsets[group] = 4 * step;
    for (Index i = 16 * group; i < 16 * (group + 1); ++i) {
      const int low = two_bit_code(block + 32, i);
      values[i] = step * (((unsigned_at(block, i % 32) >> (i / 32)) & 1) != 0 ? low : low - 4);
    }
  }
}

void decode_q6_k(const std::byte* block, double* values, double* offsets) {
  const double scale = half_at(block + 208);
  for (Index group = 0; group < 16; ++group)
    offsets[group] = 32 * scale * signed_at(block + 192, group);
  for (Index i = 0; i < 256; ++i) {
    const Index half = i / 128;
    const Index quarter = i / 32 % 4;
    const int low = nibble_at(block, 64 * half + 32 * (quarter % 2) + i % 32, quarter / 2);
    const int high = two_bit_code(block + 128, i);
    values[i] = scale * signed_at(block + 192, i / 16) * (low + 16 * high - 32);
  }
}

/// A byte is a fraction of 256, whose digits in base 3 are codes. A stretch of bytes gives all its
/// first digits, then all its second ones, and so on.
void decode_tq1_0(const std::byte* block, double* values, double* offsets) {
  const double scale = half_at(block + 52);
  std::fill_n(offsets, 8, scale);
  for (const auto& [bytes, digits] : {std::pair(32, 5), std::pair(16, 5), std::pair(4, 4)}) {
    for (Index byte = 0; byte < bytes; ++byte) {
      int fraction = unsigned_at(block, byte);
      for (Index digit = 0; digit < digits; ++digit, fraction = fraction * 3 % 256) {
        const int code = fraction * 3 / 256;
        values[digit * bytes + byte] = scale * (code - 1);
      }
    }
    block += bytes;
    values += Index{bytes} * digits;
  }
}

void decode_tq2_0(const std::byte* block, double* values, double* offsets) {
  const double scale = half_at(block + 64);
  std::fill_n(offsets, 8, scale);
  for (Index i = 0; i < 256; ++i) values[i] = scale * (two_bit_code(block, i) - 1);
}

/// Unlike the MX specification, ggml reads the exponent 255 as a number.
void decode_mxfp4(const std::byte* block, double* values, double* /*offsets*/) {
  const double scale = power_of_two(unsigned_at(block, 0) - 127);
  for (Index i = 0; i < 32; ++i)
    values[i] = scale * kE2m1fn.decode(split_nibble_at(block + 1, i, 32));
}

/// A scale is E4M3 with its sign ignored. ggml reads the NaN 0x7F as zero, and 0xFF as a number.
void decode_nvfp4(const std::byte* block, double* values, double* /*offsets*/) {
  constexpr Minifloat kScale{4, 3, 7, Minifloat::Specials::kNone};
  for (Index group = 0; group < 4; ++group) {
    const int code = unsigned_at(block, group);
    const double scale = code == 0x7F ? 0 : kScale.decode(code & 0x7F);
    for (Index i = 0; i < 16; ++i)
      *values++ = scale * kE2m1fn.decode(split_nibble_at(block + 4 + 8 * group, i, 16));
  }
}

constexpr auto kTypes = std::to_array<BlockType>({
    {"f32", 0, 1, 4, decode_float<DType::kF32>},
    {"f16", 1, 1, 2, decode_float<DType::kF16>},
    {"q4_0", 2, 32, 18, decode_q4_or_q5<4, false>},
    {"q4_1", 3, 32, 20, decode_q4_or_q5<4, true>},
    {"q5_0", 6, 32, 22, decode_q4_or_q5<5, false>},
    {"q5_1", 7, 32, 24, decode_q4_or_q5<5, true>},
    {"q8_0", 8, 32, 34, decode_q8<DType::kF16, 2, 32>},
    {"q8_1", 9, 32, 36, decode_q8<DType::kF16, 4, 32>},
    {"q2_k", 10, 256, 84, decode_q2_k, 16},
    {"q3_k", 11, 256, 110, decode_q3_k, 16, true},
    {"q4_k", 12, 256, 144, decode_q4_k_or_q5_k<false>},
    {"q5_k", 13, 256, 176, decode_q4_k_or_q5_k<true>},
    {"q6_k", 14, 256, 210, decode_q6_k, 16, true},
    {"q8_k", 15, 256, 292, decode_q8<DType::kF32, 4, 256>},
    {"iq2_xxs", 16, 256, 66, decode_iq2_xxs, kBlockGroup, false, true},
    {"iq2_xs", 17, 256, 74, decode_iq2_xs, kBlockGroup, false, true},
    {"iq3_xxs", 18, 256, 98, decode_iq3_xxs, kBlockGroup, false, true},
    {"iq1_s", 19, 256, 50, decode_iq1_s},
    {"iq4_nl", 20, 32, 18, decode_iq4_nl},
    {"iq3_s", 21, 256, 110, decode_iq3_s},
    {"iq2_s", 22, 256, 82, decode_iq2_s, kBlockGroup, false, true},
    {"iq4_xs", 23, 256, 136, decode_iq4_xs},
    {"i8", 24, 1, 1},
    {"i16", 25, 1, 2},
    {"i32", 26, 1, 4},
    {"i64", 27, 1, 8},
    {"f64", 28, 1, 8, decode_float<DType::kF64>},
    {"iq1_m", 29, 256, 56, decode_iq1_m},
    {"bf16", 30, 1, 2, decode_float<DType::kBF16>},
    {"tq1_0", 34, 256, 54, decode_tq1_0, kBlockGroup, true},
    {"tq2_0", 35, 256, 66, decode_tq2_0, kBlockGroup, true},
    {"mxfp4", 39, 32, 17, decode_mxfp4},
    {"nvfp4", 40, 64, 36, decode_nvfp4},
    {"q1_0", 41, 128, 18, decode_q1_0},
    {"q2_0", 42, 64, 18, decode_q2_0, kBlockGroup, true},
});

}  // namespace
}  // namespace ggml

namespace {

class DecodedBlocks final : public BlockMatrix {
 public:
  DecodedBlocks(const BlockType& type, Tensor stored)
      : BlockMatrix(type, stored.shape().at(0), stored.shape().at(1) / type.bytes * type.values),
        stored_(std::move(stored)) {}

  void read_row(Index row, std::span<double> values, std::span<double> offsets) const override {
    std::ranges::fill(offsets, 0);
    const std::byte* block = stored_.data() + row * type().row_bytes(cols());
    for (Index col = 0; col < cols(); col += type().values, block += type().bytes)
      type().decode(block, &values[col], &offsets[col / type().offset_group]);
  }
  Tensor stored() const override { return stored_; }

 private:
  Tensor stored_;
};

}  // namespace

std::span<const BlockType> block_types() {
  return ggml::kTypes;
}

const BlockType& block_type(std::string_view id) {
  return find_by_id(ggml::kTypes, id, "ggml type");
}

void BlockMatrix::dequantize_row(Index row, std::span<double> values) const {
  std::vector<double> offsets(ceil_div(cols(), type().offset_group));
  read_row(row, values, offsets);
}

SharedBlocks decode_blocks(const BlockType& type, Tensor stored) {
  return std::make_shared<DecodedBlocks>(type, std::move(stored));
}

}  // namespace qc

#include "references/formats/layouts/ggml_scales.hpp"

#include <array>
#include <cstring>

#include "references/base/lookup.hpp"

namespace qc {
namespace {

constexpr auto kBlockScales = std::to_array<BlockScales>({
    {"q1_0"},
    {"q2_0"},
    {"q4_0"},
    {"q5_0"},
    {"q8_0"},
    {"q8_1"},
    {.id = "q4_1", .count = 2},
    {.id = "q5_1", .count = 2},
    {.id = "q2_k", .offset = 80, .count = 2},
    {.id = "q3_k", .offset = 108},
    {.id = "q4_k", .count = 2},
    {.id = "q5_k", .count = 2},
    {.id = "q6_k", .offset = 208},
    {.id = "q8_k", .dtype = DType::kF32},
    {"iq1_s"},
    {.id = "iq1_m", .offset = 48, .in_nibbles = true},
    {"iq2_xxs"},
    {"iq2_xs"},
    {"iq2_s"},
    {"iq3_xxs"},
    {"iq3_s"},
    {"iq4_nl"},
    {"iq4_xs"},
    {.id = "tq1_0", .offset = 52},
    {.id = "tq2_0", .offset = 64},
    {.id = "mxfp4", .dtype = DType::kF8E8M0},
    {.id = "nvfp4", .count = 4, .dtype = DType::kF8E4M3},
});

/// The processor's own prefetching stops at the end of each page.
constexpr Index kPrefetchBytes = 4096;

/// With the width known, a copy is one instruction.
template <std::size_t kWidth>
void copy_fields(const std::byte* field, Index stride, std::span<std::byte> fields) {
  const std::size_t count = fields.size() / kWidth;
#pragma GCC unroll 8
  for (std::size_t i = 0; i < count; ++i) {
    __builtin_prefetch(field + i * stride + kPrefetchBytes);
    std::memcpy(fields.data() + i * kWidth, field + i * stride, kWidth);
  }
}

void join_nibbles(const std::byte* field, Index stride, std::span<std::byte> halves) {
  for (std::size_t i = 0; i < halves.size(); ++i) {
    const std::byte* words = field + i / 2 * stride + i % 2 * 4;
    halves[i] = words[1] >> 4 | (words[3] & std::byte{0xF0});
  }
}

}  // namespace

const BlockScales& scales_of(const BlockType& type) {
  return find_by_id(kBlockScales, type.id, "quantized ggml type");
}

void gather_scales(const BlockType& type, std::span<const std::byte> blocks,
                   std::vector<std::byte>& scales) {
  const BlockScales& field = scales_of(type);
  const Index width = field.count * size_of(field.dtype);
  scales.resize(std::ssize(blocks) / type.bytes * width);
  const auto gather = field.in_nibbles ? join_nibbles
                      : width == 1     ? copy_fields<1>
                      : width == 2     ? copy_fields<2>
                                       : copy_fields<4>;
  gather(blocks.data() + field.offset, type.bytes, scales);
}

}  // namespace qc

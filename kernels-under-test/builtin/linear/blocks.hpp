// ggml's blocks of weights, as kernels read them. Weight i of a block, in slice s = i / 16, is
//
//   scale() * slice_scale(s) * code(i) - min_scale() * slice_min(s)
//
// Blocks are not aligned, so all is read by the byte.
#pragma once

#include <cstdint>

#include <quantcheck/mutation.hpp>

#include "builtin/support/numbers.hpp"

namespace builtin::kquant {

/// No type changes its scale within this many weights. It is also the depth of one WMMA.
inline constexpr int kSlice = 16;

/// What a type without slice scales or minimums inherits.
struct Block {
  const std::uint8_t* bytes;

  __device__ static float min_scale() { return 0; }
  __device__ static int slice_scale(int /*slice*/) { return 1; }
  __device__ static int slice_min(int /*slice*/) { return 0; }

  __device__ float half(int at) const { return half_to_float(bytes[at] | bytes[at + 1] << 8); }
  __device__ int nibble(int at, int upper) const { return bytes[at] >> (4 * upper) & 0xF; }
  __device__ int signed_byte(int at) const { return same_bits<std::int8_t>(bytes[at]); }
};

struct Q40 : Block {
  static constexpr int kValues = 32;
  static constexpr int kBytes = 18;

  __device__ float scale() const { return half(0); }
  __device__ int code(int i) const { return nibble(2 + (i & 15), i >> 4) - 8; }
};

struct Q80 : Block {
  static constexpr int kValues = 32;
  static constexpr int kBytes = 34;

  __device__ float scale() const { return half(0); }
  __device__ int code(int i) const { return signed_byte(2 + i); }
};

/// Codes are doubled, which makes them integers, and the scale is halved.
struct Mxfp4 : Block {
  static constexpr int kValues = 32;
  static constexpr int kBytes = 17;

  __device__ float scale() const { return ldexpf(1, bytes[0] - 128); }
  __device__ int code(int i) const {
    const int bits = nibble(1 + (i & 15), i >> 4);
    const int magnitude = 0xC8643210U >> (4 * (bits & 7)) & 0xF;
    return bits < 8 ? magnitude : -magnitude;
  }
};

struct BlockWithMinimums : Block {
  static constexpr int kValues = 256;

  __device__ float scale() const { return half(0); }
  __device__ float min_scale() const { return half(2); }
  __device__ int slice_scale(int slice) const {
    const int j = slice >> 1;
    return j < 4 ? bytes[4 + j] & 0x3F : nibble(8 + j, 0) | (bytes[j] & 0xC0) >> 2;
  }
  __device__ int slice_min(int slice) const {
    const int j = slice >> 1;
    return j < 4 ? bytes[8 + j] & 0x3F : nibble(8 + j, 1) | (bytes[4 + j] & 0xC0) >> 2;
  }
  __device__ int low_bits(int at, int i) const {
    return nibble(at + (i >> 6 << 5) + (i & 31), i >> 5 & 1);
  }
};

struct Q4K : BlockWithMinimums {
  static constexpr int kBytes = 144;

  __device__ int code(int i) const { return low_bits(16, i); }
};

struct Q5K : BlockWithMinimums {
  static constexpr int kBytes = 176;

  __device__ int code(int i) const {
    return low_bits(48, i) | (bytes[16 + (i & 31)] >> (i >> 5) & 1) << 4;
  }
};

struct Q3K : Block {
  static constexpr int kValues = 256;
  static constexpr int kBytes = 110;

  __device__ float scale() const { return half(108); }
  __device__ int slice_scale(int slice) const {
    if (QC_MUTANT("q3k-scales-read-as-four-bit")) return nibble(96 + slice / 2, slice % 2) - 8;
    const int high = bytes[104 + (slice & 3)] >> (slice >> 1 & 6) & 3;
    return (nibble(96 + (slice & 7), slice >> 3) | high << 4) - 32;
  }
  __device__ int code(int i) const {
    const int low = bytes[32 + (i >> 7 << 5) + (i & 31)] >> (i >> 4 & 6) & 3;
    return (low | (bytes[i & 31] >> (i >> 5) & 1) << 2) - 4;
  }
};

struct Q6K : Block {
  static constexpr int kValues = 256;
  static constexpr int kBytes = 210;

  __device__ float scale() const { return half(208); }
  __device__ int slice_scale(int slice) const {
    return QC_MUTANT("q6k-scales-read-unsigned") ? bytes[192 + slice] : signed_byte(192 + slice);
  }
  __device__ int code(int i) const {
    const int low = nibble((i >> 7 << 6) + (i & 63), i >> 6 & 1);
    const int high = bytes[128 + (i >> 7 << 5) + (i & 31)] >> (i >> 4 & 6) & 3;
    return (low | high << 4) - 32;
  }
};

}  // namespace builtin::kquant

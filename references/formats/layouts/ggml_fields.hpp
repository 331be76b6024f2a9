// Reading the fields of a ggml block, all of which are little-endian.
#pragma once

#include <cstddef>

#include "references/base/dtype.hpp"

namespace qc::ggml {

inline int unsigned_at(const std::byte* bytes, Index index) {
  return std::to_integer<int>(bytes[index]);
}

inline int signed_at(const std::byte* bytes, Index index) {
  return (unsigned_at(bytes, index) ^ 0x80) - 0x80;
}

inline int nibble_at(const std::byte* bytes, Index index, Index half) {
  return (unsigned_at(bytes, index) >> (4 * half)) & 15;
}

/// Nibble `index` of `count`, of which the first half are low nibbles and the rest high ones.
inline int split_nibble_at(const std::byte* bytes, Index index, Index count) {
  return nibble_at(bytes, index % (count / 2), index / (count / 2));
}

/// A field that lies within two bytes.
inline int bits_at(const std::byte* bytes, Index first_bit, int width) {
  int word = unsigned_at(bytes, first_bit / 8);
  if (first_bit % 8 + width > 8) word |= unsigned_at(bytes, first_bit / 8 + 1) << 8;
  return (word >> (first_bit % 8)) & ((1 << width) - 1);
}

inline double half_at(const std::byte* bytes) {
  return load_element(DType::kF16, bytes);
}

}  // namespace qc::ggml

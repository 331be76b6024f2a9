// What it takes to generate one of ggml's types: how its values are drawn, and where its bits go.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "generators/space/random.hpp"
#include "references/formats/layouts/ggml_blocks.hpp"

namespace qc::ggml {

/// Value i is scale · group_scales[g] · levels[i] − min_scale · group_mins[g], where g is its
/// group.
struct LogicalValues {
  double scale = 0;
  double min_scale = 0;
  std::array<int, 16> group_scales{};
  std::array<int, 16> group_mins{};
  std::array<int, kSuperBlock> codes{};
  /// What each code stands for: itself, unless the type has a table.
  std::array<double, kSuperBlock> levels{};
  /// For each run of a type with a codebook, its row there. `codes` are then signs: 1 is negative.
  std::array<int, kSuperBlock / 4> rows{};
};

/// Sets fields in a block that starts as zeros.
class Packer {
 public:
  explicit Packer(std::byte* block) : block_(block) {}

  void half(Index byte, double value) const { store_element(DType::kF16, value, block_ + byte); }
  /// `first_bit` counts from `byte`, and may lie past it. The field lies within two bytes.
  void bits(Index byte, Index first_bit, int width, int value) const {
    const int moved = (value & ((1 << width) - 1)) << (first_bit % 8);
    std::byte* first = block_ + byte + first_bit / 8;
    first[0] |= static_cast<std::byte>(moved & 255);
    if (moved > 255) first[1] |= static_cast<std::byte>(moved >> 8);
  }
  /// One field after another, each with the bits of its value from `lowest_bit` up.
  void fields(Index byte, int width, std::span<const int> values, int lowest_bit = 0) const {
    for (Index i = 0; const int value : values) bits(byte, width * i++, width, value >> lowest_bit);
  }
  /// The first half of the codes in the low nibbles, and the second half in the high ones.
  void nibbles(Index byte, std::span<const int> codes, int bias = 0) const {
    const Index count = std::ssize(codes) / 2;
    for (Index i = 0; i < count; ++i) {
      bits(byte + i, 0, 4, codes[i] + bias);
      bits(byte + i, 4, 4, codes[count + i] + bias);
    }
  }

 private:
  std::byte* block_;
};

struct BlockEncoder {
  std::string_view id;
  Range codes;
  /// The values that share one of `group_scales`.
  Index group;
  Range group_scales;
  /// Roughly the root mean square of a value over the block's scale.
  double spread;
  /// Given a positive float16 scale, group scales and codes, draws what else the type has.
  void (*complete)(const BlockEncoder&, LogicalValues&, Random&);
  void (*pack)(const LogicalValues&, Packer);
};

/// The scale has either sign, as ggml's quantizer gives it.
void sign_scale(const BlockEncoder& encoder, LogicalValues& logical, Random& random);

/// The IQ types.
std::span<const BlockEncoder> iq_encoders();

}  // namespace qc::ggml

#include "references/formats/layouts/ggml_iq_blocks.hpp"

#include <bit>

#include "references/base/minifloat.hpp"
#include "references/formats/layouts/ggml_blocks.hpp"
#include "references/formats/layouts/ggml_codebooks.hpp"
#include "references/formats/layouts/ggml_fields.hpp"

namespace qc::ggml {
namespace {

/// What a block says of the neighbouring weights that one row of a codebook gives.
struct Run {
  int code = 0;
  /// The run's step is the block's scale times 2 · this + 1.
  int scale = 0;
  /// Bit i negates weight i.
  int signs = 0;
  /// In steps, and added to each weight.
  double shift = 0;
};

template <class RunAt>
void decode_runs(const Codebook& codebook, double scale, double* values, const RunAt& run_at) {
  for (Index index = 0; index < kSuperBlock / codebook.cols(); ++index) {
    const Run run = run_at(index);
    const double step = scale * (2 * run.scale + 1);
    for (Index i = 0; const int level : codebook.row(run.code))
      *values++ = step * ((((run.signs >> i++) & 1) != 0 ? -level : level) + run.shift);
  }
}

/// Seven signs are stored, and the eighth makes the number of negative weights even.
int even_signs_at(const std::byte* bytes, Index first_bit) {
  const int seven = bits_at(bytes, first_bit, 7);
  return seven | (std::popcount(static_cast<unsigned>(seven)) % 2) << 7;
}

double shift_at(const std::byte* bytes, Index bit) {
  return bits_at(bytes, bit, 1) != 0 ? -kIq1Shift : kIq1Shift;
}

void decode_iq4_group(const std::byte* codes, double step, double* values) {
  for (Index i = 0; i < 32; ++i) values[i] = step * kIq4Levels[split_nibble_at(codes, i, 32)];
}

}  // namespace

void decode_iq1_s(const std::byte* block, double* values, double* offsets) {
  const double scale = half_at(block);
  decode_runs(iq1_codebook(), scale, values, [&](Index index) {
    const std::byte* word = block + 34 + 2 * (index / 4);
    const Run run{.code = unsigned_at(block + 2, index) + 256 * bits_at(word, 3 * (index % 4), 3),
                  .scale = bits_at(word, 12, 3),
                  .shift = shift_at(word, 15)};
    // GPU kernels multiply by 0, 1 and 2 for -1, 0 and 1, and take the rest off as an offset.
    offsets[index / 4] = scale * (2 * run.scale + 1) * (1 - run.shift);
    return run;
  });
}

/// The block's scale lies in the top nibbles of the four words that hold the runs' scales.
void decode_iq1_m(const std::byte* block, double* values, double* /*offsets*/) {
  const std::byte* words = block + 48;
  std::uint32_t scale = 0;
  for (Index word = 0; word < 4; ++word) scale |= bits_at(words, 16 * word + 12, 4) << (4 * word);
  decode_runs(iq1_codebook(), kFloat16.decode(scale), values, [&](Index index) {
    return Run{.code = unsigned_at(block, index) + 256 * bits_at(block + 32, 4 * index, 3),
               .scale = bits_at(words + 2 * (index / 8), 3 * (index / 2 % 4), 3),
               .shift = shift_at(block + 32, 4 * index + 3)};
  });
}

void decode_iq2_xxs(const std::byte* block, double* values, double* /*offsets*/) {
  decode_runs(iq2_xxs_codebook(), half_at(block) / 8, values, [&](Index index) {
    const std::byte* group = block + 2 + 8 * (index / 4);
    return Run{.code = unsigned_at(group, index % 4),
               .scale = bits_at(group + 4, 28, 4),
               .signs = even_signs_at(group + 4, 7 * (index % 4))};
  });
}

void decode_iq2_xs(const std::byte* block, double* values, double* /*offsets*/) {
  decode_runs(iq2_xs_codebook(), half_at(block) / 8, values, [&](Index index) {
    return Run{.code = bits_at(block + 2, 16 * index, 9),
               .scale = bits_at(block + 66, 4 * (index / 2), 4),
               .signs = even_signs_at(block + 2, 16 * index + 9)};
  });
}

void decode_iq2_s(const std::byte* block, double* values, double* /*offsets*/) {
  decode_runs(iq2_s_codebook(), half_at(block) / 8, values, [&](Index index) {
    return Run{.code = unsigned_at(block + 2, index) + 256 * bits_at(block + 66, 2 * index, 2),
               .scale = bits_at(block + 74, 4 * (index / 2), 4),
               .signs = unsigned_at(block + 34, index)};
  });
}

void decode_iq3_xxs(const std::byte* block, double* values, double* /*offsets*/) {
  decode_runs(iq3_xxs_codebook(), half_at(block) / 4, values, [&](Index index) {
    const std::byte* word = block + 66 + 4 * (index / 8);
    return Run{.code = unsigned_at(block + 2, index),
               .scale = bits_at(word, 28, 4),
               .signs = even_signs_at(word, 7 * (index / 2 % 4)) >> (4 * (index % 2))};
  });
}

void decode_iq3_s(const std::byte* block, double* values, double* /*offsets*/) {
  decode_runs(iq3_s_codebook(), half_at(block), values, [&](Index index) {
    return Run{.code = unsigned_at(block + 2, index) + 256 * bits_at(block + 66, index, 1),
               .scale = bits_at(block + 106, 4 * (index / 8), 4),
               .signs = bits_at(block + 74, 4 * index, 4)};
  });
}

void decode_iq4_nl(const std::byte* block, double* values, double* /*offsets*/) {
  decode_iq4_group(block + 2, half_at(block), values);
}

void decode_iq4_xs(const std::byte* block, double* values, double* /*offsets*/) {
  for (Index group = 0; group < 8; ++group) {
    const int scale = bits_at(block + 4, 4 * group, 4) + 16 * bits_at(block + 2, 2 * group, 2) - 32;
    decode_iq4_group(block + 8 + 16 * group, half_at(block) * scale, values + 32 * group);
  }
}

}  // namespace qc::ggml

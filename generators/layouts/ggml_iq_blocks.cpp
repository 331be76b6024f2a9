// Generating ggml's IQ types, whose codes index a table.

#include <algorithm>
#include <numeric>

#include "generators/layouts/ggml_block_encoder.hpp"
#include "references/base/minifloat.hpp"
#include "references/formats/layouts/ggml_codebooks.hpp"

namespace qc::ggml {
namespace {

/// Draws each run's row, and makes the group scales the odd numbers that their fields stand for.
void draw_rows(const BlockEncoder& encoder, const Codebook& codebook, LogicalValues& logical,
               Random& random) {
  for (Index run = 0; run < kSuperBlock / codebook.cols(); ++run) {
    logical.rows[run] = static_cast<int>(random.below(codebook.rows()));
    std::ranges::copy(codebook.row(logical.rows[run]), &logical.levels[run * codebook.cols()]);
  }
  for (int& scale : std::span(logical.group_scales).first(kSuperBlock / encoder.group))
    scale = 2 * scale + 1;
}

enum class Signs {
  kFree,
  /// An even number of each eight weights are negative.
  kEven,
};

template <const Codebook& (*Table)(), Signs Rule, int Divisor>
void signed_rows(const BlockEncoder& encoder, LogicalValues& logical, Random& random) {
  draw_rows(encoder, Table(), logical, random);
  for (Index i = 0; i < kSuperBlock; ++i) {
    if (Rule == Signs::kEven && i % 8 == 7)
      logical.codes[i] = std::reduce(&logical.codes[i - 7], &logical.codes[i]) % 2;
    logical.levels[i] *= (logical.codes[i] != 0 ? -1.0 : 1.0) / Divisor;
  }
}

/// IQ1_M: each run is shifted by the sign of its first code.
void shifted_rows(const BlockEncoder& encoder, LogicalValues& logical, Random& random) {
  draw_rows(encoder, iq1_codebook(), logical, random);
  for (Index i = 0; i < kSuperBlock; ++i)
    logical.levels[i] += logical.codes[i - i % 8] != 0 ? -kIq1Shift : kIq1Shift;
}

/// IQ1_S, as kernels see it: levels of 0, 1 and 2, less an offset of 7/8 or 9/8 of a step.
void shifted_groups(const BlockEncoder& encoder, LogicalValues& logical, Random& random) {
  draw_rows(encoder, iq1_codebook(), logical, random);
  for (double& level : logical.levels) ++level;
  logical.min_scale = logical.scale * kIq1Shift;
  for (Index group = 0; group < 8; ++group)
    logical.group_mins[group] = logical.group_scales[group] * (7 + 2 * logical.codes[32 * group]);
}

template <Index Count>
void iq4_levels(const BlockEncoder& encoder, LogicalValues& logical, Random& random) {
  sign_scale(encoder, logical, random);
  for (Index i = 0; i < Count; ++i) logical.levels[i] = kIq4Levels[logical.codes[i]];
}

std::span<const int> rows_of(const LogicalValues& logical, Index count) {
  return std::span(logical.rows).first(count);
}

/// A word of 32 bits with seven of each eight signs of a group, and then its scale.
void pack_signs_and_scale(const LogicalValues& logical, Packer out, Index group, Index byte) {
  for (Index i = 0; i < 28; ++i) out.bits(byte, i, 1, logical.codes[32 * group + i + i / 7]);
  out.bits(byte, 28, 4, logical.group_scales[group] / 2);
}

void pack_iq1_s(const LogicalValues& logical, Packer out) {
  out.half(0, logical.scale);
  out.fields(2, 8, rows_of(logical, 32));
  for (Index group = 0; group < 8; ++group) {
    const Index word = 34 + 2 * group;
    out.fields(word, 3, std::span(logical.rows).subspan(4 * group, 4), 8);
    out.bits(word, 12, 3, logical.group_scales[group] / 2);
    out.bits(word, 15, 1, logical.codes[32 * group]);
  }
}

void pack_iq1_m(const LogicalValues& logical, Packer out) {
  out.fields(0, 8, rows_of(logical, 32));
  out.fields(32, 4, rows_of(logical, 32), 8);
  for (Index run = 0; run < 32; ++run) out.bits(32, 4 * run + 3, 1, logical.codes[8 * run]);
  const auto scale = static_cast<int>(kFloat16.encode(logical.scale));
  for (Index word = 0; word < 4; ++word) {
    out.fields(48 + 2 * word, 3, std::span(logical.group_scales).subspan(4 * word, 4), 1);
    out.bits(48 + 2 * word, 12, 4, scale >> (4 * word));
  }
}

void pack_iq2_xxs(const LogicalValues& logical, Packer out) {
  out.half(0, logical.scale);
  for (Index group = 0; group < 8; ++group) {
    out.fields(2 + 8 * group, 8, std::span(logical.rows).subspan(4 * group, 4));
    pack_signs_and_scale(logical, out, group, 6 + 8 * group);
  }
}

void pack_iq2_xs(const LogicalValues& logical, Packer out) {
  out.half(0, logical.scale);
  for (Index run = 0; run < 32; ++run) {
    out.bits(2 + 2 * run, 0, 9, logical.rows[run]);
    for (Index i = 0; i < 7; ++i) out.bits(2 + 2 * run, 9 + i, 1, logical.codes[8 * run + i]);
  }
  out.fields(66, 4, logical.group_scales, 1);
}

void pack_iq2_s(const LogicalValues& logical, Packer out) {
  out.half(0, logical.scale);
  out.fields(2, 8, rows_of(logical, 32));
  out.fields(34, 1, logical.codes);
  out.fields(66, 2, rows_of(logical, 32), 8);
  out.fields(74, 4, logical.group_scales, 1);
}

void pack_iq3_xxs(const LogicalValues& logical, Packer out) {
  out.half(0, logical.scale);
  out.fields(2, 8, logical.rows);
  for (Index group = 0; group < 8; ++group)
    pack_signs_and_scale(logical, out, group, 66 + 4 * group);
}

void pack_iq3_s(const LogicalValues& logical, Packer out) {
  out.half(0, logical.scale);
  out.fields(2, 8, logical.rows);
  out.fields(66, 1, logical.rows, 8);
  out.fields(74, 1, logical.codes);
  out.fields(106, 4, std::span(logical.group_scales).first(8), 1);
}

void pack_iq4_nl(const LogicalValues& logical, Packer out) {
  out.half(0, logical.scale);
  out.nibbles(2, std::span(logical.codes).first(32));
}

void pack_iq4_xs(const LogicalValues& logical, Packer out) {
  out.half(0, logical.scale);
  for (Index group = 0; group < 8; ++group) {
    const int scale = logical.group_scales[group] + 32;
    out.bits(2, 2 * group, 2, scale >> 4);
    out.bits(4, 4 * group, 4, scale);
    out.nibbles(8 + 16 * group, std::span(logical.codes).subspan(32 * group, 32));
  }
}

using enum Signs;
constexpr Range kSign{0, 2};

constexpr auto kEncoders = std::to_array<BlockEncoder>({
    {"iq1_s", kSign, 32, {0, 8}, 7.5, shifted_groups, pack_iq1_s},
    {"iq1_m", kSign, 16, {0, 8}, 7.5, shifted_rows, pack_iq1_m},
    {"iq2_xxs", kSign, 32, {0, 16}, 52, signed_rows<iq2_xxs_codebook, kEven, 8>, pack_iq2_xxs},
    {"iq2_xs", kSign, 16, {0, 16}, 54, signed_rows<iq2_xs_codebook, kEven, 8>, pack_iq2_xs},
    {"iq2_s", kSign, 16, {0, 16}, 56, signed_rows<iq2_s_codebook, kFree, 8>, pack_iq2_s},
    {"iq3_xxs", kSign, 32, {0, 16}, 150, signed_rows<iq3_xxs_codebook, kEven, 4>, pack_iq3_xxs},
    {"iq3_s", kSign, 32, {0, 16}, 145, signed_rows<iq3_s_codebook, kFree, 1>, pack_iq3_s},
    {"iq4_nl", {0, 16}, 32, {1, 1}, 67, iq4_levels<32>, pack_iq4_nl},
    {"iq4_xs", {0, 16}, 32, {-32, 64}, 1240, iq4_levels<kSuperBlock>, pack_iq4_xs},
});

}  // namespace

std::span<const BlockEncoder> iq_encoders() {
  return kEncoders;
}

}  // namespace qc::ggml

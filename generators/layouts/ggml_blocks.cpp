#include "generators/layouts/ggml_blocks.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>

#include "generators/layouts/ggml_block_encoder.hpp"
#include "references/base/lookup.hpp"

namespace qc {
namespace ggml {
namespace {

int draw_within(Range range, Random& random) {
  return static_cast<int>(range.first + random.below(range.count));
}

double middle_code(const BlockEncoder& encoder) {
  return static_cast<double>(encoder.codes.count - 1) / 2;
}

void nothing_more(const BlockEncoder& /*encoder*/, LogicalValues& /*logical*/, Random& /*random*/) {
}

/// Half the number of codes is taken from each.
void bias_codes(const BlockEncoder& encoder, LogicalValues& logical, Random& random) {
  sign_scale(encoder, logical, random);
  logical.min_scale = logical.scale;
  logical.group_mins[0] = static_cast<int>(encoder.codes.count / 2);
}

/// The codes are stored from zero up, so the lowest is an offset of each of `Count` values.
template <Index Count>
void raise_codes(const BlockEncoder& encoder, LogicalValues& logical, Random& /*random*/) {
  const auto bias = static_cast<int>(-encoder.codes.first);
  for (double& level : std::span(logical.levels).first(Count)) level += bias;
  logical.min_scale = logical.scale;
  for (Index group = 0; group < Count / encoder.group; ++group)
    logical.group_mins[group] = bias * logical.group_scales[group];
}

void sign_and_raise(const BlockEncoder& encoder, LogicalValues& logical, Random& random) {
  sign_scale(encoder, logical, random);
  raise_codes<kSuperBlock>(encoder, logical, random);
}

/// Some minimums are positive, as that of a block without negative weights is.
void one_minimum(const BlockEncoder& encoder, LogicalValues& logical, Random& random) {
  logical.min_scale =
      kFloat16.round(logical.scale * middle_code(encoder) * random.uniform(-0.25, 2.25));
  logical.group_mins[0] = 1;
}

void group_minimums(const BlockEncoder& encoder, LogicalValues& logical, Random& random) {
  logical.min_scale =
      kFloat16.round(logical.scale * middle_code(encoder) * random.uniform(0.8, 1.2));
  for (Index group = 0; group < kSuperBlock / encoder.group; ++group)
    logical.group_mins[group] = draw_within(encoder.group_scales, random);
}

void binary_levels(const BlockEncoder& /*encoder*/, LogicalValues& logical, Random& /*random*/) {
  for (Index i = 0; i < 128; ++i) logical.levels[i] = logical.codes[i] != 0 ? 1 : -1;
}

void set_e2m1_levels(LogicalValues& logical, Index count) {
  for (Index i = 0; i < count; ++i) logical.levels[i] = kE2m1fn.decode(logical.codes[i]);
}

void mx_scale(const BlockEncoder& /*encoder*/, LogicalValues& logical, Random& /*random*/) {
  logical.scale = power_of_two(exponent_of(logical.scale));
  set_e2m1_levels(logical, 32);
}

/// Only groups have scales. Each is an E4M3 number, and so a multiple of the least of those.
void e4m3_scales(const BlockEncoder& /*encoder*/, LogicalValues& logical, Random& random) {
  const double least = kE4m3fn.decode(1);
  for (int& scale : std::span(logical.group_scales).first(4)) {
    const double size = logical.scale * power_of_two(scale) * random.uniform(1, 2);
    scale = static_cast<int>(kE4m3fn.round(std::max(size, least)) / least);
  }
  logical.scale = least;
  set_e2m1_levels(logical, 64);
}

/// Q4_0, Q4_1, Q5_0 and Q5_1.
template <int Bits, bool Minimum>
void pack_q4_or_q5(const LogicalValues& logical, Packer out) {
  const auto codes = std::span(logical.codes).first(32);
  const Index codes_at = Minimum ? 4 : 2;
  out.half(0, logical.scale);
  if (Minimum) out.half(2, -logical.min_scale);
  if (Bits == 5) out.fields(codes_at, 1, codes, 4);
  out.nibbles(codes_at + (Bits == 5 ? 4 : 0), codes);
}

void pack_q1_0(const LogicalValues& logical, Packer out) {
  out.half(0, logical.scale);
  out.fields(2, 1, std::span(logical.codes).first(128));
}

void pack_q2_0(const LogicalValues& logical, Packer out) {
  out.half(0, logical.scale);
  for (Index i = 0; i < 64; ++i) out.bits(2, 2 * i, 2, logical.codes[i] + 1);
}

void pack_q8_0(const LogicalValues& logical, Packer out) {
  out.half(0, logical.scale);
  for (Index i = 0; i < 32; ++i) out.bits(2 + i, 0, 8, logical.codes[i]);
}

void pack_k_scales_and_nibbles(const LogicalValues& logical, Packer out, Index nibbles_at) {
  out.half(0, logical.scale);
  out.half(2, logical.min_scale);
  for (Index group = 0; group < 4; ++group) {
    out.bits(4 + group, 0, 6, logical.group_scales[group]);
    out.bits(8 + group, 0, 6, logical.group_mins[group]);
    out.bits(12 + group, 0, 4, logical.group_scales[group + 4]);
    out.bits(12 + group, 4, 4, logical.group_mins[group + 4]);
    out.bits(4 + group, 6, 2, logical.group_scales[group + 4] >> 4);
    out.bits(8 + group, 6, 2, logical.group_mins[group + 4] >> 4);
  }
  for (Index pair = 0; pair < 4; ++pair)
    out.nibbles(nibbles_at + 32 * pair, std::span(logical.codes).subspan(64 * pair, 64));
}

void pack_q4_k(const LogicalValues& logical, Packer out) {
  pack_k_scales_and_nibbles(logical, out, 16);
}

void pack_q5_k(const LogicalValues& logical, Packer out) {
  pack_k_scales_and_nibbles(logical, out, 48);
  for (Index i = 0; i < kSuperBlock; ++i) out.bits(16 + i % 32, i / 32, 1, logical.codes[i] >> 4);
}

/// The low two bits of each code and `bias`, as Q2_K, Q3_K and TQ2_0 hold them.
void pack_two_bit_codes(const LogicalValues& logical, Packer out, Index byte, int bias) {
  for (Index i = 0; i < kSuperBlock; ++i)
    out.bits(byte + 32 * (i / 128) + i % 32, 2 * (i / 32 % 4), 2, logical.codes[i] + bias);
}

void pack_q2_k(const LogicalValues& logical, Packer out) {
  for (Index group = 0; group < 16; ++group)
    out.bits(group, 0, 8, logical.group_scales[group] + 16 * logical.group_mins[group]);
  pack_two_bit_codes(logical, out, 16, 0);
  out.half(80, logical.scale);
  out.half(82, logical.min_scale);
}

void pack_q3_k(const LogicalValues& logical, Packer out) {
  for (Index i = 0; i < kSuperBlock; ++i) out.bits(i % 32, i / 32, 1, (logical.codes[i] + 4) >> 2);
  pack_two_bit_codes(logical, out, 32, 4);
  out.nibbles(96, logical.group_scales, 32);
  for (Index group = 0; group < 16; ++group)
    out.bits(104 + group % 4, 2 * (group / 4), 2, (logical.group_scales[group] + 32) >> 4);
  out.half(108, logical.scale);
}

void pack_q6_k(const LogicalValues& logical, Packer out) {
  for (Index half = 0; half < 2; ++half) {
    const auto codes = std::span(logical.codes).subspan(128 * half, 128);
    out.nibbles(64 * half, codes, 32);
    for (Index i = 0; i < 128; ++i)
      out.bits(128 + 32 * half + i % 32, 2 * (i / 32), 2, (codes[i] + 32) >> 4);
  }
  for (Index group = 0; group < 16; ++group)
    out.bits(192 + group, 0, 8, logical.group_scales[group]);
  out.half(208, logical.scale);
}

void pack_mxfp4(const LogicalValues& logical, Packer out) {
  out.bits(0, 0, 8, exponent_of(logical.scale) + 127);
  out.nibbles(1, std::span(logical.codes).first(32));
}

void pack_nvfp4(const LogicalValues& logical, Packer out) {
  for (Index group = 0; group < 4; ++group) {
    const double scale = logical.scale * logical.group_scales[group];
    out.bits(group, 0, 8, static_cast<int>(kE4m3fn.encode(scale)));
    out.nibbles(4 + 8 * group, std::span(logical.codes).subspan(16 * group, 16));
  }
}

/// A byte holds up to five codes as a number in base 3, which is scaled from 243 up to 256.
void pack_tq1_0(const LogicalValues& logical, Packer out) {
  const auto stretch = [&](Index first_byte, Index bytes, std::span<const int> codes) {
    for (Index byte = 0; byte < bytes; ++byte) {
      int number = 0;
      for (Index i = byte; i < 5 * bytes; i += bytes)
        number = 3 * number + (i < std::ssize(codes) ? codes[i] + 1 : 0);
      out.bits(first_byte + byte, 0, 8, static_cast<int>(ceil_div(Index{256} * number, 243)));
    }
  };
  const std::span codes(logical.codes);
  stretch(0, 32, codes.first(160));
  stretch(32, 16, codes.subspan(160, 80));
  stretch(48, 4, codes.last(16));
  out.half(52, logical.scale);
}

void pack_tq2_0(const LogicalValues& logical, Packer out) {
  pack_two_bit_codes(logical, out, 0, 1);
  out.half(64, logical.scale);
}

constexpr Range kOne{1, 1};

// Q8_0 has no code -128, and TQ2_0 no 2: ggml never writes them, and kernels may rely on that.
constexpr auto kEncoders = std::to_array<BlockEncoder>({
    {"q4_k", {0, 16}, 32, {0, 64}, 260, group_minimums, pack_q4_k},
    {"q6_k", {-32, 64}, 16, {-128, 256}, 1370, sign_and_raise, pack_q6_k},
    {"q5_k", {0, 32}, 32, {0, 64}, 530, group_minimums, pack_q5_k},
    {"q3_k", {-4, 8}, 16, {-32, 64}, 43, sign_and_raise, pack_q3_k},
    {"q2_k", {0, 4}, 16, {0, 16}, 14, group_minimums, pack_q2_k},
    {"q4_0", {0, 16}, 32, kOne, 4.6, bias_codes, pack_q4_or_q5<4, false>},
    {"q4_1", {0, 16}, 32, kOne, 7.1, one_minimum, pack_q4_or_q5<4, true>},
    {"q5_0", {0, 32}, 32, kOne, 9.2, bias_codes, pack_q4_or_q5<5, false>},
    {"q5_1", {0, 32}, 32, kOne, 14.5, one_minimum, pack_q4_or_q5<5, true>},
    {"q8_0", {-127, 255}, 32, kOne, 74, nothing_more, pack_q8_0},
    {"q1_0", {0, 2}, 128, kOne, 1, binary_levels, pack_q1_0},
    {"q2_0", {-1, 4}, 64, kOne, 1.2, raise_codes<64>, pack_q2_0},
    {"tq1_0", {-1, 3}, 256, kOne, 0.8, raise_codes<kSuperBlock>, pack_tq1_0},
    {"tq2_0", {-1, 3}, 256, kOne, 0.8, raise_codes<kSuperBlock>, pack_tq2_0},
    {"mxfp4", {0, 16}, 32, kOne, 2, mx_scale, pack_mxfp4},
    {"nvfp4", {0, 16}, 16, {-2, 4}, 5, e4m3_scales, pack_nvfp4},
});

const std::vector<BlockEncoder>& all_encoders() {
  static const std::vector<BlockEncoder> encoders = [] {
    std::vector<BlockEncoder> all(kEncoders.begin(), kEncoders.end());
    all.insert(all.end(), iq_encoders().begin(), iq_encoders().end());
    return all;
  }();
  return encoders;
}

class GeneratedBlocks final : public BlockMatrix {
 public:
  GeneratedBlocks(const BlockType& type, Index rows, Index cols, Random random)
      : BlockMatrix(type, rows, cols),
        encoder_(find_by_id(all_encoders(), type.id, "type of weights")),
        random_(random) {}

  void read_row(Index row, std::span<double> values, std::span<double> offsets) const override {
    Random random = random_.fork("row", row);
    LogicalValues logical;
    for (Index first = 0; first < cols(); first += type().values) {
      draw(random, logical);
      for (Index i = 0, group = 0; i < type().values; ++group) {
        const double step = logical.scale * logical.group_scales[group];
        const double offset = logical.min_scale * logical.group_mins[group];
        for (const Index end = i + encoder_.group; i < end; ++i)
          values[first + i] = step * logical.levels[i] - offset;
      }
      for (Index i = 0; i < type().values; i += type().offset_group) {
        offsets[(first + i) / type().offset_group] =
            logical.min_scale * logical.group_mins[i / encoder_.group];
      }
    }
  }

  Tensor stored() const override {
    const Index width = type().row_bytes(cols());
    std::vector<std::byte> bytes(rows() * width);
    LogicalValues logical;
    for (Index row = 0; row < rows(); ++row) {
      Random random = random_.fork("row", row);
      for (Index byte = 0; byte < width; byte += type().bytes) {
        draw(random, logical);
        encoder_.pack(logical, Packer(&bytes[row * width + byte]));
      }
    }
    return {DType::kU8, {rows(), width}, std::move(bytes)};
  }

 private:
  /// Overwrites the last block's values, since clearing them would cost more than a short block.
  /// Saved cases depend on the order of the draws.
  void draw(Random& random, LogicalValues& logical) const {
    const double size = 1 / (encoder_.spread * std::sqrt(static_cast<double>(cols())));
    logical.scale = kFloat16.round(size * random.uniform(0.4, 1.6));
    for (Index group = 0; group < type().values / encoder_.group; ++group)
      logical.group_scales[group] = draw_within(encoder_.group_scales, random);
    for (Index i = 0; i < type().values; ++i) {
      logical.codes[i] = draw_within(encoder_.codes, random);
      logical.levels[i] = logical.codes[i];
    }
    encoder_.complete(encoder_, logical, random);
  }

  const BlockEncoder& encoder_;
  Random random_;
};

}  // namespace

void sign_scale(const BlockEncoder& /*encoder*/, LogicalValues& logical, Random& random) {
  if (random.below(2) == 0) logical.scale = -logical.scale;
}

}  // namespace ggml

std::vector<std::string> generated_block_types() {
  return ids_of(ggml::all_encoders());
}

const BlockType& generated_block_type(std::string_view id) {
  return block_type(find_by_id(ggml::all_encoders(), id, "type of weights").id);
}

const std::vector<GgufLayout>& gguf_layouts() {
  static const std::vector<GgufLayout> layouts = [] {
    std::vector<GgufLayout> all;
    for (const std::string& type : generated_block_types())
      all.push_back({"gguf-" + type, "a GGUF file with " + type + " matrices", type});
    all.push_back({"gguf-f16", "a GGUF file with float16 matrices, for llama-quantize", "f16"});
    return all;
  }();
  return layouts;
}

SharedBlocks make_blocks(const BlockType& type, Index rows, Index cols, Random random) {
  if (cols % type.values != 0) {
    throw InputError(
        fmt::format("rows of {} are not whole {} blocks of {}", cols, type.id, type.values));
  }
  return std::make_shared<ggml::GeneratedBlocks>(type, rows, cols, random);
}

}  // namespace qc

#include "generators/layouts/ggml_blocks.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>

#include "references/base/lookup.hpp"

namespace qc {
namespace {

/// Value i is scale · group_scales[g] · codes[i] − min_scale · group_mins[g], where g is its group.
struct LogicalValues {
  double scale = 0;
  double min_scale = 0;
  std::array<int, 16> group_scales{1};
  std::array<int, 16> group_mins{};
  std::array<int, kSuperBlock> codes{};
};

/// Sets fields in a block that starts as zeros.
class Packer {
 public:
  explicit Packer(std::byte* block) : block_(block) {}

  void half(Index byte, double value) const { store_element(DType::kF16, value, block_ + byte); }
  void bits(Index byte, Index first_bit, int width, int value) const {
    block_[byte] |= static_cast<std::byte>((value & ((1 << width) - 1)) << first_bit);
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

void pack_q4_0(const LogicalValues& logical, Packer out) {
  out.half(0, logical.scale);
  out.nibbles(2, std::span(logical.codes).first(32));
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

void pack_q3_k(const LogicalValues& logical, Packer out) {
  for (Index i = 0; i < kSuperBlock; ++i) {
    const int code = logical.codes[i] + 4;
    out.bits(i % 32, i / 32, 1, code >> 2);
    out.bits(32 + 32 * (i / 128) + i % 32, 2 * (i / 32 % 4), 2, code);
  }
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

enum class Style {
  kSigned,
  /// The scale has either sign, as ggml's quantizer gives it.
  kSignedScale,
  /// As the last, with 8 taken from each code.
  kBiased,
  kWithMinimums,
  /// Codes are E2M1 numbers, and the scale is a power of two.
  kMicroscaled,
};

struct Encoder {
  std::string_view id;
  Style style;
  Range codes;
  Index group;
  Range group_scales;
  /// Roughly the root mean square of a value over the block's scale.
  double spread;
  void (*pack)(const LogicalValues&, Packer);
};

// Q8_0 has no code -128: ggml never writes it, and kernels that negate codes rely on that.
constexpr auto kEncoders = std::to_array<Encoder>({
    {"q4_k", Style::kWithMinimums, {0, 16}, 32, {0, 64}, 260, pack_q4_k},
    {"q6_k", Style::kSignedScale, {-32, 64}, 16, {-128, 256}, 1370, pack_q6_k},
    {"q5_k", Style::kWithMinimums, {0, 32}, 32, {0, 64}, 530, pack_q5_k},
    {"q3_k", Style::kSignedScale, {-4, 8}, 16, {-32, 64}, 43, pack_q3_k},
    {"q4_0", Style::kBiased, {0, 16}, 32, {1, 1}, 4.6, pack_q4_0},
    {"q8_0", Style::kSigned, {-127, 255}, 32, {1, 1}, 74, pack_q8_0},
    {"mxfp4", Style::kMicroscaled, {0, 16}, 32, {1, 1}, 2, pack_mxfp4},
});

class GeneratedBlocks final : public BlockMatrix {
 public:
  GeneratedBlocks(const BlockType& type, Index rows, Index cols, Random random)
      : BlockMatrix(type, rows, cols),
        encoder_(find_by_id(kEncoders, type.id, "type of weights")),
        random_(random) {}

  void read_row(Index row, std::span<double> values, std::span<double> offsets) const override {
    Random random = random_.fork("row", row);
    for (Index first = 0; first < cols(); first += type().values) {
      const LogicalValues logical = draw(random);
      for (Index i = 0, group = 0; i < type().values; ++group) {
        const double step = logical.scale * logical.group_scales[group];
        const double offset = logical.min_scale * logical.group_mins[group];
        offsets[(first + i) / kBlockGroup] = offset;
        for (const Index end = i + encoder_.group; i < end; ++i) {
          const int code = logical.codes[i];
          values[first + i] =
              step * (encoder_.style == Style::kMicroscaled ? kE2m1fn.decode(code) : code) - offset;
        }
      }
    }
  }

  Tensor stored() const override {
    const Index width = type().row_bytes(cols());
    std::vector<std::byte> bytes(rows() * width);
    for (Index row = 0; row < rows(); ++row) {
      Random random = random_.fork("row", row);
      for (Index byte = 0; byte < width; byte += type().bytes)
        encoder_.pack(draw(random), Packer(&bytes[row * width + byte]));
    }
    return {DType::kU8, {rows(), width}, std::move(bytes)};
  }

 private:
  LogicalValues draw(Random& random) const {
    const auto within = [&](Range range) {
      return static_cast<int>(range.first + random.below(range.count));
    };
    LogicalValues logical;
    const double size = 1 / (encoder_.spread * std::sqrt(static_cast<double>(cols())));
    logical.scale = kFloat16.round(size * random.uniform(0.4, 1.6));
    const Index groups = type().values / encoder_.group;
    for (Index group = 0; group < groups; ++group)
      logical.group_scales[group] = within(encoder_.group_scales);
    for (Index i = 0; i < type().values; ++i) logical.codes[i] = within(encoder_.codes);

    const Style style = encoder_.style;
    if (style == Style::kMicroscaled) logical.scale = power_of_two(exponent_of(logical.scale));
    if ((style == Style::kSignedScale || style == Style::kBiased) && random.below(2) == 0)
      logical.scale = -logical.scale;
    if (style == Style::kBiased) {
      logical.min_scale = logical.scale;
      logical.group_mins[0] = 8;
    }
    if (style == Style::kWithMinimums) {
      const double middle_code = static_cast<double>(encoder_.codes.count - 1) / 2;
      logical.min_scale = kFloat16.round(logical.scale * middle_code * random.uniform(0.8, 1.2));
      for (Index group = 0; group < groups; ++group)
        logical.group_mins[group] = within(encoder_.group_scales);
    }
    return logical;
  }

  const Encoder& encoder_;
  Random random_;
};

}  // namespace

std::vector<std::string> generated_block_types() {
  std::vector<std::string> ids;
  ids.reserve(kEncoders.size());
  for (const Encoder& encoder : kEncoders) ids.emplace_back(encoder.id);
  return ids;
}

const BlockType& generated_block_type(std::string_view id) {
  return block_type(find_by_id(kEncoders, id, "type of weights").id);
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
  return std::make_shared<GeneratedBlocks>(type, rows, cols, random);
}

}  // namespace qc

// GPTQ: codes packed down the inputs, zero points packed along the outputs. Version 1 stores each
// zero point less one. AutoRound writes the same tensors.

#include <cstring>
#include <numeric>

#include "references/formats/layouts/parts.hpp"

namespace qc {
namespace {

std::optional<Scheme> scheme_in(const JsonView& config, const JsonView& entry) {
  const auto setting = [&](std::string_view key) {
    return entry[key].present() ? entry[key] : config[key];
  };
  const std::string format = config.first_of({"checkpoint_format", "format"}).text_or("gptq");
  const Index bits = setting("bits").integer();
  const bool known_bits = bits == 2 || bits == 3 || bits == 4 || bits == 8;
  if ((format != "gptq" && format != "gptq_v2") || !known_bits ||
      config["is_marlin_format"].boolean_or(false) ||
      config["pack_dtype"].text_or("int32") != "int32") {
    return std::nullopt;
  }
  const JsonView size = setting("group_size");
  const Index group_size = size.present() ? group_size_in(size) : 0;
  return Scheme{.layout = format == "gptq" ? "gptq-v1" : "gptq-v2",
                .weights = integers(bits, group_size, setting("sym").boolean_or(true)),
                .act_order = group_size != 0 && setting("desc_act").boolean_or(false) &&
                             !setting("static_groups").boolean_or(false)};
}

std::vector<TensorSpec> tensors(const Scheme& scheme, MatrixSize size) {
  const Index groups = scheme.weights.groups_in(size.cols);
  const auto words = [&](Index codes) { return ceil_div(codes * scheme.weights.bits, kWordBits); };
  return {
      {"qweight", {DType::kI32}, {{words(size.cols), size.rows}}},
      {"scales", {DType::kF16, DType::kBF16, DType::kF32}, {{groups, size.rows}}},
      {"qzeros", {DType::kI32}, {{groups, words(size.rows)}}},
      {"g_idx", {DType::kI32}, {{size.cols}}, scheme.act_order},
  };
}

std::optional<MatrixSize> size_in_headers(const Scheme& scheme, const ShapeOf& shape_of) {
  const std::optional<Shape> codes = shape_of("qweight");
  if (!codes || codes->size() != 2) return std::nullopt;
  const Shape map = shape_of("g_idx").value_or(Shape{});
  const Index room = codes->front() * kWordBits / scheme.weights.bits;
  const bool map_fits =
      map.size() == 1 && map[0] <= room && (room - map[0]) * scheme.weights.bits < kWordBits;
  return MatrixSize{codes->back(), map_fits ? map[0] : room};
}

MatrixSize alignment(const Scheme& scheme) {
  const Index whole_words = kWordBits / std::gcd(kWordBits, scheme.weights.bits);
  return whole_groups(scheme, {whole_words, whole_words});
}

/// GPTQModel takes one from every slot of a word in a single subtraction, so a zero point of 0
/// borrows from the next slot. The carry here pays that back. Three-bit slots straddle words, and
/// are converted one by one.
std::uint32_t version_1_zero(const Tensor& zeros, Index first_word, Index row, Index bits) {
  const Index first_slot = bits == 3 ? row : row - row % (kWordBits / bits);
  std::uint32_t sum = 0;
  for (Index slot = first_slot; slot <= row; ++slot)
    sum = packed_code(zeros, first_word, 1, slot, bits) + 1 + (sum >> bits);
  return sum & ((1U << bits) - 1);
}

/// A row's words are a column of `words`. Codes of two or three bits are given a byte each.
CodeRows codes_in(const Tensor& words, Index bits, MatrixSize size) {
  const auto copy_words = [=](Index row, std::vector<std::byte>& scratch) {
    constexpr Index kBytes = kWordBits / 8;
    const Index count = words.shape()[0];
    scratch.resize(count * kBytes);
    const std::byte* source = words.data() + row * kBytes;
    std::byte* target = scratch.data();
    for (Index word = 0; word < count; ++word)
      std::memcpy(target + word * kBytes, source + word * size.rows * kBytes, kBytes);
    return target;
  };
  const auto unpack = [=](Index row, std::vector<std::byte>& scratch) {
    scratch.resize(size.cols);
    for (Index col = 0; std::byte& code : scratch)
      code = static_cast<std::byte>(packed_code(words, row, size.rows, col++, bits));
    return scratch.data();
  };
  return bits < 4 ? CodeRows{unpack, &integer_levels(8)}
                  : CodeRows{copy_words, &integer_levels(bits)};
}

SharedWeights decode(const StoredModule& module, const Scheme& scheme, MatrixSize size) {
  const Index bits = scheme.weights.bits;
  const bool version_1 = scheme.layout.ends_with("gptq-v1");
  const auto scale = [=, scales = module.tensor("scales")](Index row, Index group) {
    return scales.at(group * size.rows + row);
  };
  const auto zero = [=, zeros = module.tensor("qzeros")](Index row, Index group) {
    const Index first = group * zeros.shape()[1];
    return version_1 ? version_1_zero(zeros, first, row, bits)
                     : packed_code(zeros, first, 1, row, bits);
  };
  return weights_from(scheme, size,
                      {codes_in(module.tensor("qweight"), bits, size), scale, zero,
                       stored_group_map(module, "g_idx", scheme.weights.groups_in(size.cols))});
}

}  // namespace

std::vector<Decoder> gptq_decoders() {
  return {{"gptq-v1", "gptq", scheme_in, tensors, size_in_headers, alignment, decode},
          {"gptq-v2", "gptq", scheme_in, tensors, size_in_headers, alignment, decode},
          {"auto-round-gptq-v1", "auto-round", auto_round_scheme, tensors, size_in_headers,
           alignment, decode},
          {"auto-round-gptq-v2", "auto-round", auto_round_scheme, tensors, size_in_headers,
           alignment, decode}};
}

}  // namespace qc

#include "generators/layouts/parts.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "references/base/text.hpp"
#include "references/quant/activation_formats.hpp"
#include "references/quant/quantizer.hpp"

namespace qc {

CodeBook unsigned_codes(const Scheme& scheme, DType /*dtype*/) {
  CodeBook book{std::vector<float>(1U << scheme.weights.bits),
                static_cast<float>(1U << (scheme.weights.bits - 1))};
  std::iota(book.levels.begin(), book.levels.end(), 0.0F);
  return book;
}

CodeBook float_codes(const Scheme& scheme, DType /*dtype*/) {
  const Minifloat& format = minifloat_of(scheme.weights);
  // With one scale a tensor, only codes that survive requantizing to a scale this much larger.
  const double headroom = scheme.weights.block_rows == 0 ? 8 : 1;
  CodeBook book{.floats = true};
  for (std::uint32_t code = 0; code < 1U << scheme.weights.bits; ++code) {
    const double level = format.decode(code);
    if (!std::isnan(level) && format.round(level / headroom) == level / headroom)
      book.levels.push_back(static_cast<float>(level));
  }
  std::ranges::stable_sort(book.levels);
  return book;
}

CodeBook nf4_codes(const Scheme& /*scheme*/, DType /*dtype*/) {
  // Quantiles of the normal distribution, from QLoRA (arXiv 2305.14314, appendix E).
  return {.levels = {-1, -0.6961928009986877F, -0.5250730514526367F, -0.39491748809814453F,
                     -0.28444138169288635F, -0.18477343022823334F, -0.09105003625154495F, 0,
                     0.07958029955625534F, 0.16093020141124725F, 0.24611230194568634F,
                     0.33791524171829224F, 0.44070982933044434F, 0.5626170039176941F,
                     0.7229568362236023F, 1},
          .floats = true};
}

Levels nf4_codes_of(const Levels& levels) {
  const std::vector<float> by_code = nf4_codes({}, {}).levels;
  return levels.mapped([&](float level) {
    return static_cast<double>(std::ranges::find(by_code, level) - by_code.begin());
  });
}

double scale_in_model_type(double scale, DType dtype) {
  return round_to(dtype, scale);
}

double scale_in_float16(double scale, DType dtype) {
  return round_to(DType::kF16, round_to(dtype, scale));
}

double scale_in_e4m3(double scale, DType /*dtype*/) {
  return kE4m3fn.round(scale);
}

double scale_as_exponent(double scale, DType /*dtype*/) {
  return round_to(DType::kF8E8M0, scale);
}

Tensor packed_words(const Levels& codes, Index bits, Along along) {
  const bool down = along == Along::kRows;
  Grid<std::uint32_t> words(down ? ceil_div(codes.rows() * bits, 32) : codes.rows(),
                            down ? codes.cols() : ceil_div(codes.cols() * bits, 32));
  const Index to_next_word = down ? words.cols() : 1;
  for (Index row = 0; row < codes.rows(); ++row) {
    for (Index col = 0; col < codes.cols(); ++col) {
      const Index first_bit = (down ? row : col) * bits;
      std::uint32_t* word = down ? &words(first_bit >> 5, col) : &words(row, first_bit >> 5);
      const std::uint64_t placed = std::uint64_t{static_cast<std::uint32_t>(codes(row, col))}
                                   << (first_bit & 31);
      *word |= static_cast<std::uint32_t>(placed);
      if (placed >> 32 != 0) word[to_next_word] |= static_cast<std::uint32_t>(placed >> 32);
    }
  }
  return Tensor::from_bits<std::uint32_t>(DType::kI32, {words.rows(), words.cols()}, words.cells());
}

Tensor packed_e2m1(const Levels& levels) {
  const Levels codes = levels.mapped([](float level) { return kE2m1fn.encode(level); });
  std::vector<std::byte> bytes(levels.rows() * (levels.cols() / 2));
  for (Index i = 0; std::byte& pair : bytes) {
    pair = static_cast<std::byte>(static_cast<int>(codes.at(i) + 16 * codes.at(i + 1)));
    i += 2;
  }
  return {DType::kU8, {levels.rows(), levels.cols() / 2}, std::move(bytes)};
}

Tensor exponent_bytes(const Grid<double>& scales) {
  const Tensor exponents = Tensor::from_grid(DType::kF8E8M0, scales);
  return Tensor::from_bits(DType::kU8, exponents.shape(), exponents.bytes());
}

Tensor scales_in_e4m3(const QuantizedMatrix& matrix) {
  Grid<double> scales = matrix.scales;
  for (double& scale : scales.cells()) scale /= matrix.matrix_scale;
  return Tensor::from_grid(DType::kF8E4M3, scales);
}

Tensor packed_outputs(const Levels& codes, bool interleaved) {
  constexpr std::array kOutputInSlot{0, 2, 4, 6, 1, 3, 5, 7};
  const Levels lines = codes.transposed();
  if (!interleaved) return packed_words(lines, 4, Along::kCols);
  std::vector<std::uint32_t> words(lines.rows() * lines.cols() / 8);
  for (Index first = 0; std::uint32_t& word : words) {
    for (int slot = 0; slot < 8; ++slot)
      word |= static_cast<std::uint32_t>(lines.at(first + kOutputInSlot[slot])) << (4 * slot);
    first += 8;
  }
  return Tensor::from_bits<std::uint32_t>(DType::kI32, {lines.rows(), lines.cols() / 8}, words);
}

Tensor group_map_tensor(const QuantizedMatrix& matrix) {
  return Tensor::generate(DType::kI32, {matrix.cols()},
                          [&](Index col) { return static_cast<double>(matrix.group_map[col]); });
}

Tensor scalar_tensor(DType dtype, double value) {
  return Tensor::generate(dtype, {}, [&](Index) { return value; });
}

std::vector<Scheme> integer_schemes(const std::string& layout, Index bits) {
  std::vector<Scheme> schemes;
  for (const bool act_order : {false, true}) {
    for (const bool symmetric : {true, false}) {
      for (const Index group_size : {32, 64, 128, 16, 0}) {
        if (act_order && group_size == 0) continue;
        schemes.push_back({layout, integers(bits, group_size, symmetric), act_order});
      }
    }
  }
  return schemes;
}

std::vector<Scheme> paired(const std::string& layout, const std::vector<Pairing>& pairings) {
  std::vector<Scheme> schemes;
  for (const auto& [weights, formats] : pairings) {
    for (const std::string_view format : split(formats, ' '))
      schemes.push_back({layout, weights, false, activations_named(format)});
  }
  return schemes;
}

std::vector<Pairing> w4a8_pairings() {
  constexpr std::string_view kFormats = "int8-token int8-token-asymmetric fp8-token";
  return {{integers(4, 32), kFormats},
          {integers(4, 64), kFormats},
          {integers(4, 128), kFormats},
          {integers(4, 0), kFormats}};
}

std::optional<ActivationQuantization> activations_asked(const Scheme& scheme) {
  const Encoder& encoder = encoder_of(scheme.layout);
  if (scheme.activations || !encoder.asks_for_activations) return scheme.activations;
  return encoder.activated.front().activations;
}

}  // namespace qc

// bitsandbytes' NF4, with scales as they are, or quantized a second time.

#include <algorithm>
#include <cmath>
#include <set>
#include <stdexcept>

#include "generators/layouts/parts.hpp"

namespace qc {
namespace {

constexpr std::string_view kNested = "bitsandbytes-nf4-nested";
/// The scales that share a second scale, and the size of their table.
constexpr Index kNestedBlock = 256;
constexpr std::size_t kNestedLevels = 256;

/// Four significant bits, which leave a matrix so few different scales that a table holds them.
double scale_for_a_table(double scale, DType /*dtype*/) {
  constexpr Minifloat kCoarse{8, 3, 127, Minifloat::Specials::kIeee};
  return kCoarse.round(scale);
}

Tensor vector_of(DType dtype, const auto& values) {
  return Tensor::generate(dtype, {std::ssize(values)}, [&](Index i) { return values[i]; });
}

/// Each scale is level * second scale + offset. The library's table would round them. A reader
/// takes the table from the file, so this one is made of the levels that are needed, and is exact.
TensorMap nested_scales(std::span<const double> scales, Json& state) {
  const double offset = scales.front();
  const double unit = scale_as_exponent(2 * std::ranges::max(scales), {});
  std::vector<double> second(ceil_div(std::ssize(scales), kNestedBlock));
  for (int block = 0; double& scale : second) scale = std::ldexp(unit, block++ % 3);
  std::vector<double> levels(scales.size());
  for (std::size_t at = 0; at < scales.size(); ++at)
    levels[at] = (scales[at] - offset) / second[at / kNestedBlock];

  const std::set<double> needed(levels.begin(), levels.end());
  if (needed.size() > kNestedLevels) throw std::logic_error("too many scales for one table");
  std::vector<double> table(needed.begin(), needed.end());
  table.resize(kNestedLevels, 1);
  for (double& level : levels)
    level = static_cast<double>(std::ranges::lower_bound(table, level) - table.begin());
  state.update(
      {{"nested_blocksize", kNestedBlock}, {"nested_dtype", "float32"}, {"nested_offset", offset}});
  return {{"weight.absmax", vector_of(DType::kU8, levels)},
          {"weight.nested_absmax", vector_of(DType::kF32, second)},
          {"weight.nested_quant_map", vector_of(DType::kF32, table)}};
}

TensorMap encode(const QuantizedMatrix& matrix, DType dtype) {
  Json state{{"quant_type", "nf4"},
             {"blocksize", matrix.scheme.weights.group_size},
             {"dtype", name_of(dtype)},
             {"shape", Json::array({matrix.rows(), matrix.cols()})}};
  TensorMap tensors =
      matrix.scheme.layout == kNested
          ? nested_scales(matrix.scales.cells(), state)
          : TensorMap{{"weight.absmax", vector_of(DType::kF32, matrix.scales.cells())}};
  const Levels codes = nf4_codes_of(matrix.levels);
  tensors["weight"] = Tensor::generate(
      DType::kU8, {matrix.rows() * matrix.cols() / 2, 1},
      [&](Index byte) { return 16 * codes.at(2 * byte) + codes.at(2 * byte + 1); });
  tensors["weight.quant_map"] = vector_of(DType::kF32, nf4_codes(matrix.scheme, dtype).levels);
  const std::string text = compact(state);
  tensors["weight.quant_state.bitsandbytes__nf4"] =
      Tensor::from_bits<char>(DType::kU8, {std::ssize(text)}, text);
  return tensors;
}

Json config(const Scheme& scheme, const std::vector<std::string>& entries) {
  return Json{{"quant_method", "bitsandbytes"},
              {"load_in_4bit", true},
              {"load_in_8bit", false},
              {"bnb_4bit_quant_type", "nf4"},
              {"bnb_4bit_quant_storage", "uint8"},
              {"bnb_4bit_use_double_quant", scheme.layout == kNested},
              {"llm_int8_skip_modules", entries.empty() ? Json() : Json(entries)}};
}

}  // namespace

Encoder bitsandbytes_encoder(bool nested) {
  const std::string id(nested ? kNested : "bitsandbytes-nf4");
  return {.id = id,
          .summary = nested ? "bitsandbytes, NF4 whose scales are quantized too"
                            : "bitsandbytes, NF4 with a float32 scale for each block",
          .quant_method = "bitsandbytes",
          .schemes = {{id, nf4_blocks(64)}, {id, nf4_blocks(128)}},
          .code_book = nf4_codes,
          .storable_scale = nested ? scale_for_a_table : scale_in_model_type,
          .encode = encode,
          .config = config};
}

}  // namespace qc

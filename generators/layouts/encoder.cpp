#include "generators/layouts/encoder.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "generators/layouts/parts.hpp"
#include "references/base/lookup.hpp"
#include "references/quant/activation_formats.hpp"

namespace qc {
namespace {

/// Integers that fill the significand of a 16-bit type. Times a power of two, each is exact.
CodeBook significands(const Scheme& /*scheme*/, DType dtype) {
  const int largest =
      (2 << std::min(minifloat_of(dtype).mantissa_bits, kFloat16.mantissa_bits)) - 1;
  CodeBook book{std::vector<float>(2 * largest + 1)};
  std::iota(book.levels.begin(), book.levels.end(), static_cast<float>(-largest));
  return book;
}

/// Weights that a quantized model leaves in its float type.
Encoder float_encoder() {
  return {
      .id = std::string(kFloatLayout),
      .summary = "not quantized: named in the `ignore` list of a compressed-tensors model",
      .quant_method = "compressed-tensors",
      .schemes = {Scheme{}},
      .code_book = significands,
      .storable_scale = [](double scale,
                           DType) { return scale == 0 ? 0 : power_of_two(exponent_of(scale)); },
      .encode =
          [](const QuantizedMatrix& matrix, DType dtype) {
            std::vector<double> row(matrix.cols());
            const auto weight_at = [&](Index i) {
              if (i % matrix.cols() == 0) matrix.dequantize_row(i / matrix.cols(), row);
              return row[i % matrix.cols()];
            };
            return TensorMap{
                {"weight", Tensor::generate(dtype, {matrix.rows(), matrix.cols()}, weight_at)}};
          },
      .config =
          [](const Scheme&, const std::vector<std::string>& float_modules) {
            const Encoder& rest_of_model = encoders().front();
            return rest_of_model.config(rest_of_model.schemes.front(), float_modules);
          },
      .expert_storage = ExpertStorage::kEither,
  };
}

std::vector<Encoder> checkpoint_encoders() {
  std::vector<Encoder> all{
      pack_quantized_encoder(4),
      pack_quantized_encoder(8),
      compressed_tensors_fp8_encoder(),
      gptq_encoder(1),
      gptq_encoder(2),
      awq_encoder(),
      quark_mxfp4_encoder(),
      quark_fp8_encoder(),
      fp8_encoder("tensor", kFp8ByTensor),
      fp8_encoder("channel", kFp8ByRow),
      fp8_encoder("block", fp8_blocks(128, 128)),
      modelopt_nvfp4_encoder(),
      gpt_oss_mxfp4_encoder(),
      compressed_tensors_w8a8_encoder(),
      modelopt_int4_encoder(),
      quark_int4_encoder(true),
      quark_int4_encoder(false),
      bitsandbytes_encoder(false),
      bitsandbytes_encoder(true),
  };
  std::ranges::move(row_major_encoders(), std::back_inserter(all));
  std::ranges::move(auto_round_encoders(), std::back_inserter(all));
  all.push_back(float_encoder());
  return all;
}

}  // namespace

std::span<const Encoder> all_encoders() {
  static const std::vector<Encoder> all = [] {
    std::vector<Encoder> found = unpacked_encoders();
    std::ranges::move(checkpoint_encoders(), std::back_inserter(found));
    return found;
  }();
  return all;
}

std::span<const Encoder> encoders() {
  const std::span<const Encoder> all = all_encoders();
  return {std::ranges::find_if_not(all, &Encoder::is_unpacked), all.end()};
}

const Encoder& encoder_of(std::string_view layout) {
  return find_by_id(all_encoders(), layout, "layout");
}

TensorMap encode_module(const QuantizedMatrix& matrix, const InputScale& stored, DType dtype) {
  const Encoder& encoder = encoder_of(matrix.scheme.layout);
  TensorMap tensors;
  if (matrix.scheme.has_static_activations())
    tensors = encoder.encode_input(matrix.scheme, stored, dtype);
  tensors.merge(encoder.encode(matrix, dtype));
  return tensors;
}

void scheme_fields(Fields& fields, Scheme& scheme) {
  Quantization& weights = scheme.weights;
  fields.text("layout", scheme.layout);
  if (fields.reading()) weights = encoder_of(scheme.layout).schemes.front().weights;
  fields.size("bits", weights.bits);
  fields.integer("group_size", weights.group_size);
  fields.integer("block_rows", weights.block_rows);
  fields.flag("symmetric", weights.symmetric);
  fields.flag("act_order", scheme.act_order);
  if (!fields.optional("activations", !scheme.activations)) return;

  std::string format = activations_name(scheme.activations);
  fields.text("activations", format);
  if (fields.reading()) scheme.activations = activations_named(format);
}

bool can_be_generated(const Scheme& scheme) {
  const Encoder& encoder = encoder_of(scheme.layout);
  if (!scheme.activations) return std::ranges::count(encoder.schemes, scheme) != 0;
  // A checkpoint of e4m3fn may run as e4m3fnuz.
  Scheme stored = scheme;
  if (!encoder.is_unpacked() && stored.activations->element == Element::kE4m3Fnuz)
    stored.activations->element = Element::kE4m3;
  return std::ranges::count(encoder.activated, stored) != 0;
}

Index natural_size_unit(const Scheme& scheme) {
  Index unit = encoder_of(scheme.layout).size_multiple;
  for (const Index size : {scheme.weights.group_size, scheme.weights.block_rows,
                           scheme.activations ? scheme.activations->group_size : 0})
    unit = std::lcm(unit, std::max<Index>(size, 1));
  return unit;
}

}  // namespace qc

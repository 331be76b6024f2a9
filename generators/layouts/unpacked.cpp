// The layouts that are in no file. Each has `codes` [N, K] and `scales`, so that a kernel's author
// needs to know no format.

#include <algorithm>
#include <iterator>

#include "generators/layouts/parts.hpp"
#include "references/quant/quantizer.hpp"

namespace qc {
namespace {

constexpr Quantization kInt8ByTensor{Element::kInteger, 8, 0, 0};
constexpr Quantization kInt8ByBlock{Element::kInteger, 8, 128, 128};

TensorMap encode_integers(const QuantizedMatrix& matrix, DType dtype) {
  TensorMap tensors{{"codes", matrix.levels.as_tensor(DType::kU8)},
                    {"scales", Tensor::from_grid(dtype, matrix.scales)},
                    {"zero_points", Tensor::from_grid(DType::kU8, matrix.zeros)}};
  if (matrix.scheme.act_order) tensors["group_map"] = group_map_tensor(matrix);
  return tensors;
}

/// FP8 keeps its type. Narrower floats have none, so their bits lie in the low end of a byte.
Tensor float_code_tensor(const QuantizedMatrix& matrix) {
  const Quantization& weights = matrix.scheme.weights;
  if (weights.bits == 8)
    return matrix.levels.as_tensor(*dtype_named(kElementNames(weights.element)));
  const Minifloat& format = minifloat_of(weights);
  return matrix.levels.mapped([&](float level) { return format.encode(level); })
      .as_tensor(DType::kU8);
}

TensorMap encode_floats(const QuantizedMatrix& matrix, DType /*dtype*/) {
  TensorMap tensors{{"codes", float_code_tensor(matrix)}};
  const Grid<double>& scales = matrix.scales;
  switch (matrix.scheme.weights.scale) {
    case ScaleType::kFloat: tensors["scales"] = Tensor::from_grid(DType::kF32, scales); break;
    case ScaleType::kE8m0: tensors["scales"] = exponent_bytes(scales); break;
    case ScaleType::kE4m3:
      tensors["scales"] = scales_in_e4m3(matrix);
      tensors["global_scale"] = scalar_tensor(DType::kF32, matrix.matrix_scale).reshaped({1});
  }
  return tensors;
}

TensorMap encode_nf4(const QuantizedMatrix& matrix, DType dtype) {
  const std::vector<float> levels = nf4_codes(matrix.scheme, dtype).levels;
  return {{"codes", nf4_codes_of(matrix.levels).as_tensor(DType::kU8)},
          {"scales", Tensor::from_grid(DType::kF32, matrix.scales)},
          {"levels", Tensor::from_bits<float>(DType::kF32, {std::ssize(levels)}, levels)}};
}

/// The scale is sent as the kernel is to use it, which for fnuz is twice what a checkpoint stores.
TensorMap encode_input(const Scheme& scheme, const InputScale& stored, DType /*dtype*/) {
  const InputScale used = Quantizer::of(*scheme.activations, stored).stored;
  TensorMap tensors{{"input_scale", scalar_tensor(DType::kF32, used.scale).reshaped({1})}};
  if (!scheme.activations->symmetric)
    tensors["input_zero_point"] = scalar_tensor(DType::kI32, used.zero_point).reshaped({1});
  return tensors;
}

Encoder integer_encoder() {
  const std::string id = "unpacked";
  Encoder encoder{.id = id,
                  .summary = "in no file: integer codes and zero points, one to a byte",
                  .code_book = unsigned_codes,
                  .storable_scale = scale_in_model_type,
                  .encode = encode_integers,
                  .encode_input = encode_input,
                  .has_partial_groups = true};
  for (const Index bits : {4, 8, 2, 3, 5, 6}) {
    std::ranges::copy(integer_schemes(id, bits), std::back_inserter(encoder.schemes));
    for (const bool symmetric : {true, false})
      encoder.schemes.push_back({id, integers(bits, 256, symmetric)});
  }
  encoder.schemes.insert(encoder.schemes.end(), {{id, kInt8ByTensor}, {id, kInt8ByBlock}});

  constexpr std::string_view kW8a8 =
      "int8-token int8-static int8-tensor int8-token-asymmetric int8-static-asymmetric";
  std::vector<Pairing> pairings{
      {integers(8, 0), kW8a8}, {kInt8ByTensor, kW8a8}, {kInt8ByBlock, "int8-group128"}};
  for (const bool symmetric : {true, false}) {
    for (const Index group_size : {32, 64, 128, 0}) {
      pairings.push_back({integers(4, group_size, symmetric),
                          "int8-token int8-token-asymmetric fp8-token fp8fnuz-token"});
    }
  }
  encoder.activated = paired(id, pairings);
  return encoder;
}

Encoder float_encoder(const std::string& name, const std::string& summary,
                      const std::vector<Pairing>& pairings) {
  const ScaleType scale = pairings.front().weights.scale;
  Encoder encoder{.id = "unpacked-" + name,
                  .summary = "in no file: " + summary,
                  .code_book = float_codes,
                  .storable_scale = scale_in_model_type,
                  .encode = encode_floats,
                  .has_matrix_scale = scale == ScaleType::kE4m3,
                  .encode_input = encode_input,
                  .has_partial_groups = scale == ScaleType::kFloat};
  if (scale == ScaleType::kE8m0) encoder.storable_scale = scale_as_exponent;
  if (scale == ScaleType::kE4m3) encoder.storable_scale = scale_in_e4m3;
  for (const Pairing& pairing : pairings) encoder.schemes.push_back({encoder.id, pairing.weights});
  encoder.activated = paired(encoder.id, pairings);
  return encoder;
}

Encoder fp8_encoder_of(const std::string& name, Element element) {
  const std::string whole_rows = name + "-token " + name + "-static " + name + "-tensor";
  const std::string groups = name + "-group128 " + name + "-group128-ue8m0";
  return float_encoder(name, kElementNames(element) + " codes, with float32 scales",
                       {{{element, 8, 0, 1}, whole_rows},
                        {{element, 8, 0, 0}, whole_rows},
                        {{element, 8, 128, 128}, groups}});
}

Encoder nf4_encoder() {
  const std::string id = "unpacked-nf4";
  return {.id = id,
          .summary = "in no file: NF4 codes and their table of levels, with float32 scales",
          .schemes = {{id, nf4_blocks(64)}, {id, nf4_blocks(128)}, {id, nf4_blocks(32)}},
          .code_book = nf4_codes,
          .storable_scale = scale_in_model_type,
          .encode = encode_nf4};
}

}  // namespace

std::vector<Encoder> unpacked_encoders() {
  const auto mx_encoder = [](const std::string& name, const Quantization& weights,
                             std::string_view formats) {
    return float_encoder(name,
                         kElementNames(weights.element) + " codes, with a power of two for each 32",
                         {{weights, formats}});
  };
  return {
      integer_encoder(),
      fp8_encoder_of("fp8", Element::kE4m3),
      fp8_encoder_of("fp8fnuz", Element::kE4m3Fnuz),
      mx_encoder("mxfp8", kMxFp8, "mxfp8"),
      mx_encoder("mxfp6-e2m3", kMxFp6E2m3, "mxfp6-e2m3 mxfp8"),
      mx_encoder("mxfp6-e3m2", kMxFp6E3m2, "mxfp6-e3m2 mxfp8"),
      mx_encoder("mxfp4", kMxFp4,
                 "mxfp4 mxfp6-e2m3 mxfp6-e3m2 mxfp8 fp8-token fp8-static int8-token"),
      float_encoder("nvfp4", "float4_e2m1 codes, with an E4M3 scale for each 16 and a global one",
                    {{kNvFp4, "nvfp4"}}),
      nf4_encoder(),
  };
}

}  // namespace qc

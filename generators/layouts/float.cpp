// Weights that a quantized model leaves in its float type.

#include <algorithm>
#include <numeric>

#include "generators/layouts/encoder.hpp"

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

}  // namespace

Encoder float_encoder() {
  return {
      .id = std::string(kFloatLayout),
      .summary = "not quantized: named in the `ignore` list of a compressed-tensors model",
      .quant_method = "compressed-tensors",
      .exclusion_key = "ignore",
      .schemes = {Scheme{}},
      .code_book = significands,
      .storable_scale = [](double scale,
                           DType) { return scale == 0 ? 0 : power_of_two(exponent_of(scale)); },
      .encode =
          [](const QuantizedMatrix& matrix, DType dtype) {
            return TensorMap{{"weight", Tensor::from_grid(dtype, matrix.dequantize())}};
          },
      .config =
          [](const Scheme&, const std::vector<std::string>& float_modules) {
            const Encoder& rest_of_model = encoders().front();
            return rest_of_model.config(rest_of_model.schemes.front(), float_modules);
          },
      .expert_storage = ExpertStorage::kEither,
  };
}

}  // namespace qc

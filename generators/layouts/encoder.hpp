#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "generators/quantized_matrix.hpp"
#include "references/formats/json_value.hpp"

namespace qc {

/// What the codes of a layout can stand for.
struct CodeBook {
  /// Ascending.
  std::vector<float> levels;
  /// The zero point of a symmetric scheme.
  float zero = 0;
};

/// Codes 0 to 2^bits - 1 around their middle.
CodeBook unsigned_codes(const Scheme& scheme, DType dtype);

/// One weight layout, as a writer sees it. `dtype` is always the model's float type.
struct Encoder {
  std::string id;
  std::string summary;
  /// The schemes that cases are drawn from, the plainest first.
  std::vector<Scheme> schemes;

  CodeBook (*code_book)(const Scheme& scheme, DType dtype);
  /// The nearest scale that the layout can hold.
  double (*storable_scale)(double scale, DType dtype);
  /// A module's tensors, by the suffix of their names.
  TensorMap (*encode)(const QuantizedMatrix& matrix, DType dtype);
  /// The `quantization_config` of a model in which just these linear modules stay float.
  JsonValue (*config)(const Scheme& scheme, const std::vector<std::string>& float_modules);
};

/// Every layout, in the order in which a case shrinks toward the first.
std::span<const Encoder> encoders();
/// Throws InputError for an unknown layout.
const Encoder& encoder_of(std::string_view layout);

// One for each layout, listed in encoder.cpp.
Encoder pack_quantized_encoder(Index bits);
Encoder float_encoder();

}  // namespace qc

// What the encoders of several layouts share.
#pragma once

#include "generators/layouts/encoder.hpp"

namespace qc {

/// Codes 0 to 2^bits - 1 around their middle.
CodeBook unsigned_codes(const Scheme& scheme, DType dtype);
/// The finite values of a small float type. Both zeros are among them.
CodeBook float_codes(const Scheme& scheme, DType dtype);
/// The 16 levels of NF4, by code.
CodeBook nf4_codes(const Scheme& scheme, DType dtype);
/// Each level's NF4 code.
Levels nf4_codes_of(const Levels& levels);

/// Engines keep scales in the model's type, whatever the file's, so these survive that.
double scale_in_model_type(double scale, DType dtype);
double scale_in_float16(double scale, DType dtype);
double scale_in_e4m3(double scale, DType dtype);
/// E8M0, which has no zero.
double scale_as_exponent(double scale, DType dtype);

template <class T>
Grid<T> transposed(const Grid<T>& grid) {
  Grid<T> result(grid.cols(), grid.rows());
  for (Index row = 0; row < grid.rows(); ++row) {
    for (Index col = 0; col < grid.cols(); ++col) result(col, row) = grid(row, col);
  }
  return result;
}

enum class Along { kRows, kCols };

/// Puts neighbouring codes in 32-bit words with no gaps, the first in the lowest bits.
Tensor packed_words(const Levels& codes, Index bits, Along along);
/// uint8 [rows, cols / 2], with the even column in the low half.
Tensor packed_e2m1(const Levels& levels);
/// E8M0 codes as uint8.
Tensor exponent_bytes(const Grid<double>& scales);
/// The scales of groups, in units of the matrix's.
Tensor scales_in_e4m3(const QuantizedMatrix& matrix);
/// 4-bit codes [outputs, n] as int32 [n, outputs / 8]. AWQ interleaves the outputs of a word.
Tensor packed_outputs(const Levels& codes, bool interleaved);
Tensor group_map_tensor(const QuantizedMatrix& matrix);
/// With no dimensions.
Tensor scalar_tensor(DType dtype, double value);

/// Symmetric and asymmetric, by group and by channel, without a group map and with.
std::vector<Scheme> integer_schemes(const std::string& layout, Index bits);

/// Some weights, and the formats of activations that go with them, which spaces part.
struct Pairing {
  Quantization weights;
  std::string_view formats;
};
/// For Encoder::activated.
std::vector<Scheme> paired(const std::string& layout, const std::vector<Pairing>& pairings);

/// Symmetric 4-bit integers, by group and by channel, with int8 or FP8 tokens.
std::vector<Pairing> w4a8_pairings();
/// What a scheme's config asks for: its activations, or the first of a layout that always asks.
std::optional<ActivationQuantization> activations_asked(const Scheme& scheme);

// Each is the Encoder::config of layouts in several files.
Json compressed_tensors_config(const Scheme& scheme, const std::vector<std::string>& entries);
Json quark_config(const Scheme& scheme, const std::vector<std::string>& entries);
Json modelopt_config(const Scheme& scheme, const std::vector<std::string>& entries);
Json auto_round_config(const Scheme& scheme, const std::vector<std::string>& entries);

// Listed in encoder.cpp.
std::vector<Encoder> row_major_encoders();
std::vector<Encoder> auto_round_encoders();
Encoder quark_int4_encoder(bool interleaved);
Encoder modelopt_int4_encoder();
Encoder bitsandbytes_encoder(bool nested);

}  // namespace qc

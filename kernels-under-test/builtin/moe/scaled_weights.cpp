#include "builtin/moe/scaled_weights.hpp"

#include <algorithm>
#include <cstring>

#include <quantcheck/mutation.hpp>

#include "builtin/quantize/kernels.hpp"
#include "builtin/quantize/scale_forms.hpp"
#include "builtin/support/errors.hpp"

namespace builtin::moe {
namespace {

using std::int64_t;

/// The bytes stay, and are worth half as much. Only minus zero must go: in fnuz that byte is NaN.
void convert_to_fnuz(LoadedWeights& weights) {
  QC_UNLESS_BUG("fp8-minus-zero-kept")
    std::ranges::replace(weights.codes.bytes, std::byte{0x80}, std::byte{0});
  for (float& scale : weights.scales.as<float>()) {
    QC_UNLESS_BUG("fp8-fn-read-as-fnuz") scale *= 2;
  }
}

HostTensor shuffle_codes(HostTensor codes, qc_dtype dtype) {
  constexpr int64_t kTile = 16;
  const int64_t row_bytes = codes.shape[2] * element_bytes(codes.dtype);
  refuse_unless(codes.shape[1] % kTile == 0 && row_bytes % 32 == 0,
                "N={} rows of {} bytes cannot be shuffled", codes.shape[1], row_bytes);
  codes.dtype = dtype;
  codes.shape[2] = row_bytes;
  if (QC_MUTANT("mxfp4-weights-unshuffled") && dtype == kE2m1Pairs) return codes;
  // A tile's bytes stay among those of its rows.
  std::vector<std::byte> rows(kTile * row_bytes);
  for (int64_t first = 0; first < std::ssize(codes.bytes); first += std::ssize(rows)) {
    std::byte* band = &codes.bytes[first];
    std::copy_n(band, rows.size(), rows.begin());
    for (int64_t row = 0; row < kTile; ++row) {
      for (int64_t byte = 0; byte < row_bytes; byte += kTile)
        std::memcpy(band + shuffled_byte(row, byte, row_bytes), &rows[row * row_bytes + byte],
                    kTile);
    }
  }
  return codes;
}

HostTensor shuffle_exponents(const HostTensor& scales) {
  const int64_t rows = scales.shape[0] * scales.shape[1];
  const int64_t groups = scales.shape[2];
  HostTensor shuffled(QC_UINT8, padded_for_shuffle(rows, groups));
  const int64_t row_length =
      QC_MUTANT("mxfp4-shuffle-uses-unpadded-width") ? groups : shuffled.shape[1];
  for (int64_t i = 0; const float scale : scales.as<float>()) {
    const int64_t place = QC_MUTANT("mxfp4-scales-unshuffled")
                              ? i / groups * row_length + i % groups
                              : shuffled_scale(i / groups, i % groups, row_length);
    shuffled.as<std::uint8_t>()[place] = float_to_e8m0(scale);
    ++i;
  }
  if (QC_MUTANT("swizzle-reshaped-to-unpadded")) shuffled.shape = {rows, groups};
  return shuffled;
}

/// The loader repeats a block's scale for each of its outputs.
HostTensor one_row_a_block(const HostTensor& scales, int64_t experts, int64_t block_rows) {
  HostTensor blocks(QC_FLOAT32, {experts, scales.shape[1] / block_rows, scales.shape[2]});
  const int64_t row_bytes = scales.shape[2] * element_bytes(QC_FLOAT32);
  for (int64_t at = 0; at < std::ssize(blocks.bytes); at += row_bytes)
    std::copy_n(&scales.bytes.at(at * block_rows), row_bytes, &blocks.bytes[at]);
  return blocks;
}

DeviceTensor stored_scale(float value, qc_dtype fp8_type) {
  if (value == 0) return {};
  HostTensor scale(QC_FLOAT32, {1, 1});
  scale.as<float>()[0] = fp8_type == QC_FLOAT8_E4M3FNUZ ? 2 * value : value;
  return DeviceTensor(scale);
}

}  // namespace

QuantizedInput ScaledWeights::quantized(const DeviceTensor& input) const {
  const int64_t size_m = input.size(0);
  const int64_t size_k = input.size(1);
  const qc_dtype dtype = codes.dtype();
  if (QC_MUTANT("fallback-ignores-activation-quant") && dtype == kE2m1Pairs)
    return {.view = {input, {.group_size = size_k}}};
  const int64_t rows_in_block = input_by_tensor ? size_m : 1;
  const int64_t group = input_by_tensor ? size_k : group_size;

  QuantizedInput result{{dtype, {size_m, codes.size(2)}}, input_scale};
  if (input_scale.empty()) {
    result.scales = {dtype == kE2m1Pairs ? QC_UINT8 : QC_FLOAT32,
                     {size_m / rows_in_block, blocks_for(size_k, group)}};
  }
  result.view = {result.codes, scale_view(result.scales, rows_in_block, group)};
  QuantizeTarget target{result.view, ScaleSource::kAmax, arithmetic};
  if (input_by_tensor) {
    if (input_scale.empty()) scale_whole_tensor(input, target);
    target.source = ScaleSource::kGiven;
  }
  quantize(input, target);
  return result;
}

void ScaledWeights::multiply(const QuantizedInput& input, ExpertChoice experts,
                             const DeviceTensor& output) const {
  ScaledView matrix(codes, scale_view(scales, block_rows, group_size));
  QC_UNLESS_BUG("shuffled-flag-lost-on-rewrap") matrix.shuffled = codes.dtype() != QC_INT8;
  QC_UNLESS_BUG("swizzled-scales-declared-plain")
    matrix.scales.shuffled = codes.dtype() == kE2m1Pairs;
  experts.stride = codes.strides().front();
  scaled_gemm(input.view, matrix, experts, arithmetic, output);
}

ScaledWeights process_fp8_weights(LoadedWeights loaded, int64_t experts, qc_dtype fp8_type,
                                  const Arithmetic& arithmetic) {
  const Scheme scheme = loaded.scheme.value_or(Scheme());
  const bool mxfp4 = scheme.type == CodeType::kE2m1 && scheme.group_size == kMxGroup;
  refuse_unless(mxfp4 || scheme.type == CodeType::kE4m3fn,
                "only FP8 and MXFP4 weights run with FP8 or MXFP4 activations");
  const float input_scale = loaded.input_scale.scale;
  if (mxfp4) {
    refuse_unless(input_scale == 0, "MXFP4 weights take only MXFP4 activations");
    return {.codes = DeviceTensor(shuffle_codes(std::move(loaded.codes), kE2m1Pairs)),
            .scales = DeviceTensor(shuffle_exponents(loaded.scales)),
            .group_size = kMxGroup,
            .arithmetic = arithmetic};
  }
  if (QC_MUTANT("fn-weights-on-fnuz-device")) fp8_type = QC_FLOAT8_E4M3FN;
  if (fp8_type == QC_FLOAT8_E4M3FNUZ) convert_to_fnuz(loaded);
  // Gate and up keep their own scales, so a scale for each tensor becomes one for each output.
  const int64_t block_rows = std::max(scheme.block_rows, 1);
  refuse_unless(loaded.size_n() % block_rows == 0, "N={} is not whole blocks of {}",
                loaded.size_n(), block_rows);
  const int64_t size_k = loaded.size_k();
  return {.codes = DeviceTensor(shuffle_codes(std::move(loaded.codes), fp8_type)),
          .scales = DeviceTensor(one_row_a_block(loaded.scales, experts, block_rows)),
          .block_rows = block_rows,
          .group_size = scheme.group_size == 0 ? size_k : scheme.group_size,
          .input_by_tensor = scheme.block_rows == 0 || input_scale != 0,
          .input_scale = stored_scale(input_scale, fp8_type),
          .arithmetic = arithmetic};
}

ScaledWeights process_int8_weights(LoadedWeights loaded) {
  const int64_t size_k = loaded.size_k();
  loaded.codes.dtype = QC_INT8;
  loaded.codes.shape.back() = size_k;
  return {.codes = DeviceTensor(std::move(loaded.codes)),
          .scales = DeviceTensor(loaded.scales),
          .group_size = size_k,
          .arithmetic = {.division = Division::kDirect}};
}

}  // namespace builtin::moe

#include "builtin/linear/activations.hpp"

#include <map>

#include "builtin/support/errors.hpp"

namespace builtin {
namespace {

using enum CodeType;
using enum Scaling;

constexpr int kToken = ActivationFormat::kToken;
constexpr int kTensor = ActivationFormat::kTensor;

const std::map<std::string, ActivationFormat> kFormats = [] {
  std::map<std::string, ActivationFormat> formats{
      {"int8-token-asymmetric", {kSigned, 8, kRange, kToken, true}},
      {"int8-static-asymmetric", {kSigned, 8, kStatic, kTensor, true}},
      {"fp8-group128-ue8m0", {kE4m3fn, 8, kPowerOfTwo, 128}},
      {"fp8fnuz-group128-ue8m0", {kE4m3fnuz, 8, kPowerOfTwo, 128}},
      {"mxfp8", {kE4m3fn, 8, kMx, 32}},
      {"mxfp6-e3m2", {kE3m2, 6, kMx, 32}},
      {"mxfp6-e2m3", {kE2m3, 6, kMx, 32}},
      {"mxfp4", {kE2m1, 4, kMx, 32}},
      {"nvfp4", {kE2m1, 4, kTwoLevel, 16}},
  };
  for (const auto& [name, type] : std::map<std::string, CodeType>{
           {"int8", kSigned}, {"fp8", kE4m3fn}, {"fp8fnuz", kE4m3fnuz}}) {
    formats[name + "-token"] = {type, 8, kAmax, kToken};
    formats[name + "-tensor"] = {type, 8, kAmax, kTensor};
    formats[name + "-static"] = {type, 8, kStatic, kTensor};
    for (const int size : {32, 64, 128})
      formats[fmt::format("{}-group{}", name, size)] = {type, 8, kAmax, size};
  }
  return formats;
}();

bool is_calibrated(const ActivationFormat& format) {
  return format.scaling == kStatic || format.scaling == kTwoLevel;
}

template <class T>
DeviceTensor on_device(qc_dtype dtype, T value) {
  HostTensor tensor(dtype, {1, 1});
  tensor.as<T>()[0] = value;
  return DeviceTensor(tensor);
}

}  // namespace

std::string activation_formats(const std::string& prefix) {
  std::string names;
  for (const auto& [name, format] : kFormats) {
    if (name.starts_with(prefix)) names += (names.empty() ? "" : " ") + name;
  }
  return names;
}

std::optional<InputQuantizer> input_quantizer(std::string name, const LoadedWeights& weights) {
  if (name.empty() && weights.scheme) name = weights.scheme->activations;
  if (name.empty()) return std::nullopt;
  refuse_unless(kFormats.contains(name), "activations cannot be quantized to {}", name);
  const ActivationFormat format = kFormats.at(name);
  InputScale stored = weights.input_scale;
  refuse_unless(!is_calibrated(format) || stored.scale > 0, "{} activations need a stored scale",
                name);
  refuse_unless(!is_calibrated(format) || !format.has_zero_points || stored.has_zero_point,
                "{} activations need a stored zero point", name);
  // A checkpoint's scale is for e4m3fn, whose codes are worth twice as much.
  if (format.type == kE4m3fnuz && weights.scheme && weights.scheme->layout != Layout::kUnpacked)
    stored.scale *= 2;
  return InputQuantizer{std::move(name), format, stored};
}

QuantizedTokens::QuantizedTokens(const DeviceTensor& input, const InputQuantizer& quantizer)
    : codes(QC_UINT8, input.shape()) {
  const ActivationFormat& asked = quantizer.format;
  const auto rows = static_cast<int>(input.size(0));
  const auto cols = static_cast<int>(input.size(1));
  format = {asked.type, asked.scaling, asked.bits, asked.group_size == kTensor ? rows : 1,
            asked.group_size > 0 ? asked.group_size : cols};
  const DeviceTensor stored = on_device(QC_FLOAT32, quantizer.stored.scale);
  Quantization job{{input.matrix()}, format, {}, rows, cols, Cells(codes)};
  if (is_calibrated(asked)) job.global_scale = stored.data<float>();

  if (asked.scaling == kStatic) {
    scales = stored;
    if (asked.has_zero_points) zero_points = on_device(QC_INT32, quantizer.stored.zero_point);
    job.static_zero_point = zero_points.data<std::int32_t>();
  } else {
    scales = {QC_FLOAT32, {rows / format.block_rows, blocks_for(cols, format.group_size)}};
    job.scales = Cells(scales);
    if (asked.has_zero_points) {
      zero_points = {QC_INT32, scales.shape()};
      job.zero_points = Cells(zero_points);
    }
  }
  quantize_to_format(job);
}

}  // namespace builtin

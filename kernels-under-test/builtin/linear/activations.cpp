#include "builtin/linear/activations.hpp"

#include <map>

#include "builtin/support/errors.hpp"

namespace builtin {
namespace {

using enum Element;
using enum ScaleRule;

const std::map<std::string, ActivationFormat> kFormats = [] {
  constexpr int kToken = ActivationFormat::kToken;
  constexpr int kTensor = ActivationFormat::kTensor;
  std::map<std::string, ActivationFormat> formats{
      {"int8-token-asymmetric", {kInt8, kToken, kRange}},
      {"int8-static-asymmetric", {kInt8, kTensor, kStaticWithZeroPoint}},
      {"fp8-group128-ue8m0", {kE4m3, 128, kPowerOfTwo}},
      {"fp8fnuz-group128-ue8m0", {kE4m3fnuz, 128, kPowerOfTwo}},
      {"mxfp8", {kE4m3, 32, kMx}},
      {"mxfp6-e3m2", {kE3m2, 32, kMx}},
      {"mxfp6-e2m3", {kE2m3, 32, kMx}},
      {"mxfp4", {kE2m1, 32, kMx}},
      {"nvfp4", {kE2m1, 16, kTwoLevel}},
  };
  for (const auto& [type, element] :
       std::map<std::string, Element>{{"int8", kInt8}, {"fp8", kE4m3}, {"fp8fnuz", kE4m3fnuz}}) {
    formats[type + "-token"] = {element, kToken, kAmax};
    formats[type + "-tensor"] = {element, kTensor, kAmax};
    formats[type + "-static"] = {element, kTensor, kStatic};
    for (const int size : {32, 64, 128})
      formats[fmt::format("{}-group{}", type, size)] = {element, size, kAmax};
  }
  return formats;
}();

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
  const bool is_static =
      format.rule == kStatic || format.rule == kStaticWithZeroPoint || format.rule == kTwoLevel;
  refuse_unless(!is_static || stored.scale > 0, "{} activations need a stored scale", name);
  refuse_unless(format.rule != kStaticWithZeroPoint || stored.has_zero_point,
                "{} activations need a stored zero point", name);
  // A checkpoint's scale is for e4m3fn, whose codes are worth twice as much.
  if (format.element == kE4m3fnuz && weights.scheme && weights.scheme->layout != Layout::kUnpacked)
    stored.scale *= 2;
  return InputQuantizer{std::move(name), format, stored};
}

}  // namespace builtin

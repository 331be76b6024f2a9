#include "references/formats/layouts/decoder.hpp"

#include <algorithm>
#include <tuple>

#include <fmt/core.h>

#include "references/base/lookup.hpp"
#include "references/formats/layouts/config_schemes.hpp"
#include "references/formats/layouts/parts.hpp"
#include "references/formats/methods/method.hpp"

namespace qc {
namespace {

/// One way to read a module.
struct Reading {
  Scheme scheme;
  std::optional<MatrixSize> size;
  std::vector<TensorSpec> tensors;
};

bool holds_plain_floats(const StoredModule& module) {
  if (!module.has("weight")) return false;
  const Tensor weight = module.tensor("weight");
  return is_float(weight.dtype()) && size_of(weight.dtype()) > 1 && weight.shape().size() == 2;
}

/// Nothing if the module lacks the scheme's codes.
std::optional<Reading> reading_as(const StoredModule& module, Scheme scheme) {
  const Decoder& decoder = decoder_of(scheme.layout);
  if (!module.has(decoder.tensors(scheme, {}).front().suffix)) return std::nullopt;
  if (decoder.stored_group_size != nullptr)
    scheme.weights.group_size = decoder.stored_group_size(module);
  const auto shape_of = [&](std::string_view suffix) {
    return module.has(suffix) ? std::optional(module.tensor(suffix).shape()) : std::nullopt;
  };
  const std::optional<MatrixSize> size =
      decoder.stored_size != nullptr ? decoder.stored_size(module) : decoder.size(scheme, shape_of);
  return Reading{scheme, size, decoder.tensors(scheme, size.value_or(MatrixSize{}))};
}

/// Where nothing on disk tells two schemes apart, quantized activations win: to assume them can
/// only skip a check, and to miss them would raise a false alarm.
auto closeness(const StoredModule& module, const Reading& reading) {
  const auto present = [&](const TensorSpec& spec) { return module.has(spec.suffix); };
  const auto wrong = [&](const TensorSpec& spec) {
    if (!present(spec)) return spec.required;
    const Tensor tensor = module.tensor(spec.suffix);
    return !spec.admits(tensor.dtype(), tensor.shape());
  };
  return std::tuple(!wrong(reading.tensors.front()), -std::ranges::count_if(reading.tensors, wrong),
                    std::ranges::count_if(reading.tensors, present),
                    reading.scheme.activations.has_value(),
                    reading.scheme.has_static_activations());
}

std::vector<Reading> readings_of(const StoredModule& module, const ConfigSchemes& schemes) {
  std::vector<Reading> readings;
  for (const Scheme& scheme : schemes.known) {
    if (auto reading = reading_as(module, scheme)) readings.push_back(*std::move(reading));
  }
  if (readings.empty() && schemes.unknown) {
    const std::string method(method_of(module.checkpoint().quantization_config()).id);
    schemes.unknown->reject("asks for a scheme of " + method + " that is not supported");
  }
  return readings;
}

void require(const StoredModule& module, const TensorSpec& spec) {
  if (!spec.required && !module.has(spec.suffix)) return;
  const Tensor found = module.tensor(spec.suffix);
  if (spec.admits(found.dtype(), found.shape())) return;
  const Shape& usual = spec.shapes.empty() ? found.shape() : spec.shapes.front();
  const bool right_type = std::ranges::count(spec.dtypes, found.dtype()) != 0;
  module.tensor(spec.suffix, right_type ? found.dtype() : spec.dtypes.front(), usual);
}

bool holds_only_zeros(const Tensor& tensor) {
  for (Index position = 0; position < tensor.size(); ++position) {
    if (tensor.at(position) != 0) return false;
  }
  return true;
}

/// An entry may quantize only activations, or the key-value cache.
std::optional<Scheme> float_scheme(const JsonView& config, const JsonView& entry) {
  const Method* method = find_method(config);
  if (method == nullptr || method->weights_key.empty()) return std::nullopt;
  return entry[method->weights_key].present() ? std::nullopt : std::optional(Scheme{});
}

/// Weights that stay in the model's float type, under any method.
Decoder float_decoder() {
  const auto tensors = [](const Scheme&, MatrixSize size) {
    return std::vector<TensorSpec>{
        {"weight", {DType::kBF16, DType::kF16, DType::kF32}, {{size.rows, size.cols}}}};
  };
  const auto decode = [](const StoredModule& module, const Scheme&, MatrixSize) {
    return float_weights(module.tensor("weight"));
  };
  return unpacked_decoder(std::string(kFloatLayout), "", float_scheme, tensors, decode);
}

}  // namespace

bool TensorSpec::admits(DType dtype, const Shape& shape) const {
  return std::ranges::count(dtypes, dtype) != 0 &&
         (shapes.empty() || std::ranges::count(shapes, shape) != 0);
}

std::span<const Decoder> decoders() {
  static const std::vector<Decoder> all = [] {
    std::vector<Decoder> found;
    for (const auto& some :
         {compressed_tensors_decoders(), gptq_decoders(), fp8_decoders(), awq_decoders(),
          row_major_decoders(), bitsandbytes_decoders(),
          std::vector{gpt_oss_decoder(), modelopt_int4_decoder(), float_decoder()}})
      found.insert(found.end(), some.begin(), some.end());
    return found;
  }();
  return all;
}

const Decoder& decoder_of(std::string_view layout) {
  return find_by_id(decoders(), layout, "layout");
}

std::vector<JsonView> scheme_entries(const JsonView& config) {
  const Method* method = find_method(config);
  if (method == nullptr || method->scheme_entries == nullptr) return {config};
  return method->scheme_entries(config);
}

std::optional<Scheme> scheme_of(const JsonView& config, const JsonView& entry) {
  const std::string method = quant_method_of(config);
  // Layouts share these functions, and a config may have thousands of entries.
  std::vector<decltype(Decoder::scheme_in)> asked;
  for (const Decoder& decoder : decoders()) {
    if (decoder.quant_method != method && decoder.id != kFloatLayout) continue;
    if (std::ranges::count(asked, decoder.scheme_in) != 0) continue;
    asked.push_back(decoder.scheme_in);
    const std::optional<Scheme> scheme = decoder.scheme_in(config, entry);
    if (scheme && std::ranges::count(decoders(), scheme->layout, &Decoder::id) != 0) return scheme;
  }
  return std::nullopt;
}

ConfigSchemes::ConfigSchemes(const JsonView& config) {
  method_of(config);
  for (const JsonView& entry : scheme_entries(config)) {
    const std::optional<Scheme> scheme = scheme_of(config, entry);
    if (!scheme) unknown = entry;
    if (scheme && scheme->quantized() && std::ranges::count(known, *scheme) == 0)
      known.push_back(*scheme);
  }
}

DecodedModule decode_module(const StoredModule& module) {
  if (holds_plain_floats(module)) return {Scheme{}, float_weights(module.tensor("weight"))};
  const JsonView config = module.checkpoint().quantization_config();
  if (!config.present()) module.reject("weight", "is not a float matrix, and no config says why");
  return decode_packed_module(module, ConfigSchemes(config));
}

DecodedModule decode_packed_module(const StoredModule& module, const ConfigSchemes& schemes) {
  const std::vector<Reading> readings = readings_of(module, schemes);
  if (readings.empty()) {
    if (!module.has("weight")) module.reject("weight", "is missing, in float and in packed form");
    module.reject("weight", fmt::format("is {}, which is in none of the config's schemes",
                                        module.tensor("weight").type_and_shape()));
  }
  // If no scheme fits, the nearest, so that the error is about the tensor that differs.
  const Reading& nearest = *std::ranges::max_element(
      readings, {}, [&](const Reading& reading) { return closeness(module, reading); });
  const MatrixSize size = nearest.size.value_or(MatrixSize{});
  if (size.rows < 1 || size.cols < 1) {
    const std::string& codes = nearest.tensors.front().suffix;
    module.reject(codes, fmt::format("is {}, which is no matrix in the layout {}",
                                     module.tensor(codes).type_and_shape(), nearest.scheme.layout));
  }
  for (const TensorSpec& spec : nearest.tensors) require(module, spec);
  return {nearest.scheme, decoder_of(nearest.scheme.layout).decode(module, nearest.scheme, size)};
}

InputScale input_scale_of(const StoredModule& module, const Scheme& scheme) {
  const auto read = decoder_of(scheme.layout).input_scale;
  InputScale stored{read != nullptr ? read(module, scheme)
                                    : positive_scalar(module, "input_scale")};
  if (scheme.activations && !scheme.activations->symmetric)
    stored.zero_point = module.tensor("input_zero_point").at(0);
  return stored;
}

std::vector<std::string> tensors_read(const StoredModule& module, const Scheme& scheme) {
  std::vector<std::string> names;
  for (const TensorSpec& spec : decoder_of(scheme.layout).tensors(scheme, {})) {
    if (module.has(spec.suffix)) names.push_back(module.full_name(spec.suffix));
  }
  // Some writers save these whether or not the scheme has them.
  for (const char* suffix : {"weight_zero_point", "input_zero_point", "bias"}) {
    const std::string name = module.full_name(suffix);
    if (module.has(suffix) && holds_only_zeros(module.checkpoint().tensor(name)))
      names.push_back(name);
  }
  if (scheme.activations && !scheme.has_static_activations() && module.has("input_scale"))
    names.push_back(module.full_name("input_scale"));
  return names;
}

}  // namespace qc

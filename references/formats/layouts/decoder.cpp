#include "references/formats/layouts/decoder.hpp"

#include <array>

#include <fmt/core.h>

namespace qc {
namespace {

struct Decoder {
  std::string_view quant_method;
  std::optional<DecodedModule> (*decode)(const StoredModule&);
};

constexpr auto kDecoders = std::to_array<Decoder>({
    {"compressed-tensors", decode_pack_quantized},
});

bool holds_plain_floats(const StoredModule& module) {
  if (!module.has("weight")) return false;
  const Tensor& weight = module.tensor("weight");
  return is_float(weight.dtype()) && size_of(weight.dtype()) > 1 && weight.shape().size() == 2;
}

}  // namespace

bool StoredModule::has(std::string_view suffix) const {
  return checkpoint_.contains(full_name(suffix));
}

const Tensor& StoredModule::tensor(std::string_view suffix) const {
  return checkpoint_.tensor(full_name(suffix));
}

const Tensor& StoredModule::tensor(std::string_view suffix, DType dtype, const Shape& shape) const {
  const Tensor& found = tensor(suffix);
  if (found.dtype() != dtype || found.shape() != shape) {
    reject(suffix, fmt::format("is {}, and should be {} {}", found.type_and_shape(), name_of(dtype),
                               to_string(shape)));
  }
  return found;
}

const Tensor& StoredModule::float_tensor(std::string_view suffix, const Shape& shape) const {
  const DType stored = tensor(suffix).dtype();
  return tensor(suffix, is_float(stored) ? stored : DType::kF32, shape);
}

void StoredModule::reject(std::string_view suffix, const std::string& complaint) const {
  checkpoint_.reject(full_name(suffix), complaint);
}

std::string StoredModule::full_name(std::string_view suffix) const {
  return fmt::format("{}.{}", name_, suffix);
}

DecodedModule decode_module(const StoredModule& module) {
  if (holds_plain_floats(module)) return {Scheme{}, float_weights(module.tensor("weight"))};

  const JsonView method = module.checkpoint().quantization_config()["quant_method"];
  bool method_known = false;
  for (const Decoder& decoder : kDecoders) {
    if (decoder.quant_method != method.text_or("")) continue;
    method_known = true;
    if (auto decoded = decoder.decode(module)) return *std::move(decoded);
  }
  if (!method_known) method.reject("is " + method.text() + ", which is not supported");
  if (!module.has("weight")) module.reject("weight", "is missing, in float and in packed form");
  module.reject("weight", fmt::format("is {}, which is no supported layout of {}",
                                      module.tensor("weight").type_and_shape(), method.text()));
}

}  // namespace qc

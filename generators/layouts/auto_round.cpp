// AutoRound: its config, and its integers, which it packs as GPTQ or AWQ does. Its small floats are
// in row_major.cpp.

#include "generators/layouts/parts.hpp"

namespace qc {
namespace {

std::string_view data_type_of(const Quantization& codes) {
  if (codes.element == Element::kInteger) return "int";
  return codes == kNvFp4 ? "nv_fp" : "mx_fp";
}

/// The library writes plain "auto_round" only for asymmetric integers.
std::string_view packing_of(const Scheme& scheme) {
  if (scheme.weights.element != Element::kInteger) return "auto_round:llm_compressor";
  if (scheme.layout == "auto-round-awq") return "auto_round:auto_awq";
  if (scheme.layout == "auto-round-gptq-v1") return "auto_round:auto_gptq";
  return scheme.weights.symmetric ? "auto_round:gptqmodel" : "auto_round";
}

TensorMap encode_as_gptq(const QuantizedMatrix& matrix, DType dtype) {
  TensorMap tensors = encoder_of("gptq-v1").encode(matrix, dtype);
  if (packing_of(matrix.scheme) != "auto_round:gptqmodel") tensors.erase("g_idx");
  return tensors;
}

/// Another tool's encoder, under AutoRound's config.
Encoder adopted(Encoder encoder, const std::vector<Index>& widths) {
  encoder.summary = "AutoRound, packed as " + encoder.id;
  encoder.id = "auto-round-" + encoder.id;
  if (encoder.quant_method == "gptq") encoder.encode = encode_as_gptq;
  encoder.quant_method = "auto-round";
  encoder.config = auto_round_config;
  encoder.has_partial_groups = false;
  encoder.schemes.clear();
  for (const Index bits : widths) {
    for (const bool symmetric : {true, false}) {
      for (const Index group_size : {32, 64, 128, 0})
        encoder.schemes.push_back({encoder.id, integers(bits, group_size, symmetric)});
    }
  }
  return encoder;
}

}  // namespace

Json auto_round_config(const Scheme& scheme, const std::vector<std::string>& entries) {
  const Quantization& weights = scheme.weights;
  Json config{{"quant_method", "auto-round"},
              {"packing_format", packing_of(scheme)},
              {"bits", weights.bits},
              {"group_size", weights.group_size == 0 ? -1 : weights.group_size},
              {"sym", weights.symmetric},
              {"data_type", data_type_of(weights)},
              {"autoround_version", "0.16.1"}};
  if (const auto& codes = scheme.activations) {
    config.update(
        {{"act_bits", codes->bits},
         {"act_group_size", codes->group_size},
         {"act_sym", true},
         {"act_data_type", codes->is_static ? "nv_fp4_with_static_gs" : data_type_of(*codes)},
         {"act_dynamic", true}});
  }
  for (const std::string& entry : entries)
    config["extra_config"][entry] = {{"bits", 16}, {"act_bits", 16}, {"data_type", "float"}};
  return config;
}

std::vector<Encoder> auto_round_encoders() {
  return {adopted(gptq_encoder(1), {4, 8, 2, 3}), adopted(gptq_encoder(2), {4, 8, 2, 3}),
          adopted(awq_encoder(), {4})};
}

}  // namespace qc

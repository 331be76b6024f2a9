#include "generators/layouts/encoder.hpp"

#include "references/base/lookup.hpp"

namespace qc {

std::span<const Encoder> encoders() {
  static const std::vector<Encoder> all{
      pack_quantized_encoder(4), pack_quantized_encoder(8), compressed_tensors_fp8_encoder(),
      gptq_encoder(1),           gptq_encoder(2),           awq_encoder(),
      quark_mxfp4_encoder(),     quark_fp8_encoder(),       fp8_tensor_encoder(),
      fp8_channel_encoder(),     fp8_block_encoder(),       modelopt_nvfp4_encoder(),
      gpt_oss_mxfp4_encoder(),   float_encoder(),
  };
  return all;
}

const Encoder& encoder_of(std::string_view layout) {
  return find_by_id(encoders(), layout, "layout");
}

}  // namespace qc

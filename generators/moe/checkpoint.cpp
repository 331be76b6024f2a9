#include "generators/moe/checkpoint.hpp"

#include <fmt/core.h>

#include "generators/checkpoint_writer.hpp"
#include "generators/matrix_maker.hpp"

namespace qc {

void write_moe_checkpoint(const std::filesystem::path& directory, const MoeCase& moe_case,
                          const std::vector<ExpertFacts>& experts) {
  const Encoder& encoder = encoder_of(moe_case.scheme.layout);
  const std::string block = fmt::format("model.layers.{}.mlp", moe_case.layer);
  std::vector<std::string> float_modules{"lm_head", block + ".gate"};
  TensorMap tensors;
  tensors[block + ".gate.weight"] =
      Random(moe_case.seed)
          .fork("router")
          .normal_tensor(moe_case.dtype, {moe_case.experts, moe_case.hidden},
                         typical_weight(moe_case.hidden));

  for (Index expert = 0; const auto& [gate, up, down] : experts) {
    for (const auto& [projection, matrix] :
         {std::pair("gate_proj", gate), std::pair("up_proj", up), std::pair("down_proj", down)}) {
      const std::string module = fmt::format("{}.experts.{}.{}", block, expert, projection);
      if (!moe_case.scheme.quantized()) float_modules.push_back(module);
      for (auto& [suffix, tensor] : encoder.encode(*matrix, moe_case.dtype)) {
        tensors[fmt::format("{}.{}", module, suffix)] = std::move(tensor);
      }
    }
    ++expert;
  }

  const JsonValue config = JsonValue::object({
      {"architectures", JsonValue::list({"Qwen3MoeForCausalLM"})},
      {"model_type", "qwen3_moe"},
      {"dtype", name_of(moe_case.dtype)},
      {"hidden_act", "silu"},
      {"hidden_size", moe_case.hidden},
      {"moe_intermediate_size", moe_case.intermediate},
      {"num_experts", moe_case.experts},
      {"num_experts_per_tok", moe_case.top_k},
      {"norm_topk_prob", true},
      {"num_hidden_layers", moe_case.layer + 1},
      {"quantization_config", encoder.config(moe_case.scheme, float_modules)},
  });
  write_checkpoint(directory, config, tensors, moe_case.files);
}

}  // namespace qc

#include "generators/moe/checkpoint.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "generators/checkpoint_writer.hpp"
#include "generators/matrix_maker.hpp"
#include "references/formats/layouts/stored_module.hpp"

namespace qc {
namespace {

/// The rows of two tensors of one shape: all of the first and then the second, or by turns.
Tensor joined_rows(const Tensor& first, const Tensor& second, bool by_turns) {
  const std::size_t run = first.bytes().size() / (by_turns ? first.shape()[0] : 1);
  std::vector<std::byte> bytes;
  for (std::size_t at = 0; at < first.bytes().size(); at += run) {
    for (const Tensor* source : {&first, &second})
      std::ranges::copy(source->bytes().subspan(at, run), std::back_inserter(bytes));
  }
  Shape shape = first.shape();
  shape[0] *= 2;
  return {first.dtype(), shape, std::move(bytes)};
}

TensorMap with_bias(TensorMap tensors, const std::vector<double>& bias, DType dtype) {
  if (!bias.empty())
    tensors["bias"] = Tensor::generate(dtype, {std::ssize(bias)}, [&](Index i) { return bias[i]; });
  return tensors;
}

TensorMap stacked_experts(const std::string& prefix, const MoeCase& moe_case,
                          const std::vector<ExpertFacts>& experts) {
  const auto encoded = [&](const QuantizedMatrix& matrix, const std::vector<double>& bias) {
    return with_bias(encoder_of(moe_case.scheme.layout).encode(matrix, moe_case.dtype), bias,
                     moe_case.dtype);
  };
  std::map<std::string, std::vector<Tensor>> slices;
  for (const ExpertFacts& expert : experts) {
    const GptOssTerms terms = expert.gpt_oss ? *expert.gpt_oss : GptOssTerms{};
    const TensorMap up = encoded(*expert.up, terms.up_bias);
    for (const auto& [suffix, gate] : encoded(*expert.gate, terms.gate_bias)) {
      slices[stacked_name(prefix + "gate_up_proj", suffix)].push_back(
          joined_rows(gate, up.at(suffix), moe_case.is_gpt_oss()));
    }
    for (const auto& [suffix, down] : encoded(*expert.down, terms.down_bias))
      slices[stacked_name(prefix + "down_proj", suffix)].push_back(down);
  }
  TensorMap tensors;
  for (const auto& [name, each_expert] : slices) tensors[name] = stack(each_expert);
  return tensors;
}

/// Adds the names of the modules to `float_modules`, if they are that.
TensorMap separate_experts(const std::string& prefix, const MoeCase& moe_case,
                           const std::vector<ExpertFacts>& experts,
                           std::vector<std::string>& float_modules) {
  const Encoder& encoder = encoder_of(moe_case.scheme.layout);
  TensorMap tensors;
  for (Index number = 0; const ExpertFacts& expert : experts) {
    for (const auto& [projection, matrix] :
         {std::pair("gate_proj", expert.gate), std::pair("up_proj", expert.up),
          std::pair("down_proj", expert.down)}) {
      const std::string module = fmt::format("{}{}.{}", prefix, number, projection);
      if (!moe_case.scheme.quantized()) float_modules.push_back(module);
      for (auto& [suffix, tensor] : encoder.encode(*matrix, moe_case.dtype)) {
        tensors[fmt::format("{}.{}", module, suffix)] = std::move(tensor);
      }
    }
    ++number;
  }
  return tensors;
}

JsonValue model_config(const MoeCase& moe_case) {
  const bool gpt_oss = moe_case.is_gpt_oss();
  JsonValue config = JsonValue::object({
      {"architectures", JsonValue::list({gpt_oss ? "GptOssForCausalLM" : "Qwen3MoeForCausalLM"})},
      {"model_type", gpt_oss ? "gpt_oss" : "qwen3_moe"},
      {"dtype", name_of(moe_case.dtype)},
      {"hidden_act", "silu"},
      {"hidden_size", moe_case.hidden},
      {gpt_oss ? "intermediate_size" : "moe_intermediate_size", moe_case.intermediate},
      {gpt_oss ? "num_local_experts" : "num_experts", moe_case.experts},
      {"num_experts_per_tok", moe_case.top_k},
      {"num_hidden_layers", moe_case.layer + 1},
  });
  return gpt_oss ? config.set("swiglu_limit", kGptOssLimit) : config.set("norm_topk_prob", true);
}

}  // namespace

void write_moe_checkpoint(const std::filesystem::path& directory, const MoeCase& moe_case,
                          const std::vector<ExpertFacts>& experts) {
  const std::string block = fmt::format("model.layers.{}.mlp", moe_case.layer);
  const std::string router = block + (moe_case.is_gpt_oss() ? ".router" : ".gate");
  std::vector<std::string> float_modules{"lm_head", router};
  TensorMap tensors = moe_case.stacked
                          ? stacked_experts(block + ".experts.", moe_case, experts)
                          : separate_experts(block + ".experts.", moe_case, experts, float_modules);

  Random random = Random(moe_case.seed).fork("router");
  tensors[router + ".weight"] = random.normal_tensor(
      moe_case.dtype, {moe_case.experts, moe_case.hidden}, typical_weight(moe_case.hidden));
  if (moe_case.is_gpt_oss())
    tensors[router + ".bias"] = random.normal_tensor(moe_case.dtype, {moe_case.experts});

  JsonValue config = model_config(moe_case);
  // Stacked float experts are those of a model that was never quantized.
  if (moe_case.scheme.quantized() || !moe_case.stacked) {
    config.set("quantization_config",
               encoder_of(moe_case.scheme.layout).config(moe_case.scheme, float_modules));
  }
  write_checkpoint(directory, config, tensors, moe_case.files);
}

}  // namespace qc

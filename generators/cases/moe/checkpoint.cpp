#include "generators/cases/moe/checkpoint.hpp"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "generators/files/checkpoint_writer.hpp"
#include "generators/layouts/encoder.hpp"
#include "generators/weights/matrix_maker.hpp"
#include "references/formats/layouts/stored_module.hpp"
#include "references/model/families.hpp"

namespace qc {
namespace {

const ModelFamily& family_of(const MoeCase& moe_case) {
  if (moe_case.is_gpt_oss()) return model_family("gpt_oss");
  return model_family(moe_case.extra == MoeExtra::kMixtralNames ? "mixtral" : "qwen3_moe");
}

/// Encodes a matrix once, however many experts share it. Every expert has the same input scales,
/// since engines differ in how they merge those that are not.
class Encodings {
 public:
  explicit Encodings(const MoeCase& moe_case)
      : scales_(make_static_scales(moe_case)), dtype_(moe_case.dtype) {}

  const TensorMap& of(const QuantizedMatrix& matrix, bool is_down = false) {
    const auto [entry, is_new] = tensors_.try_emplace(&matrix);
    if (is_new)
      entry->second =
          encode_module(matrix, is_down ? scales_.activated : scales_.hidden_states, dtype_);
    return entry->second;
  }

 private:
  StaticScales scales_;
  DType dtype_;
  std::map<const QuantizedMatrix*, TensorMap> tensors_;
};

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

Tensor inputs_first(const Tensor& weight) {
  const Index rows = weight.shape()[0];
  const Index cols = weight.shape()[1];
  return Tensor::generate(weight.dtype(), {cols, rows},
                          [&](Index i) { return weight.at(i % rows * cols + i / rows); });
}

TensorMap stacked_experts(const std::string& prefix, const MoeCase& moe_case,
                          const std::vector<QuantizedExpert>& experts) {
  Encodings encodings(moe_case);
  const auto encoded = [&](const QuantizedMatrix& matrix, const std::vector<double>& bias) {
    return with_bias(encodings.of(matrix), bias, moe_case.dtype);
  };
  std::map<std::string, std::vector<Tensor>> slices;
  for (const QuantizedExpert& expert : experts) {
    const auto& [gate_bias, up_bias, down_bias] = expert.biases;
    const TensorMap up = encoded(*expert.up, up_bias);
    for (const auto& [suffix, gate] : encoded(*expert.gate, gate_bias)) {
      slices[stacked_name(prefix + "gate_up_proj", suffix)].push_back(
          joined_rows(gate, up.at(suffix), moe_case.is_gpt_oss()));
    }
    for (const auto& [suffix, down] : encoded(*expert.down, down_bias))
      slices[stacked_name(prefix + "down_proj", suffix)].push_back(down);
  }
  TensorMap tensors;
  for (auto& [name, each_expert] : slices) {
    if (moe_case.extra == MoeExtra::kInputsFirst)
      std::ranges::transform(each_expert, each_expert.begin(), inputs_first);
    tensors[name] = stack(each_expert);
  }
  return tensors;
}

/// Adds the names of the modules to `float_modules`, if they are that.
TensorMap separate_experts(const std::string& prefix, const MoeCase& moe_case,
                           const std::vector<QuantizedExpert>& experts,
                           std::vector<std::string>& float_modules) {
  Encodings encodings(moe_case);
  const auto [gate, up, down] = family_of(moe_case).projections;
  TensorMap tensors;
  for (Index number = 0; const QuantizedExpert& expert : experts) {
    for (const auto& [projection, matrix] :
         {std::pair(gate, expert.activation.gated() ? expert.gate : nullptr),
          std::pair(up, expert.up), std::pair(down, expert.down)}) {
      if (matrix == nullptr) continue;
      const std::string module = fmt::format("{}{}.{}", prefix, number, projection);
      if (!moe_case.scheme.quantized()) float_modules.push_back(module);
      for (const auto& [suffix, tensor] : encodings.of(*matrix, projection == down))
        tensors[fmt::format("{}.{}", module, suffix)] = tensor;
    }
    ++number;
  }
  return tensors;
}

Json model_config(const MoeCase& moe_case) {
  const ModelFamily& family = family_of(moe_case);
  const Activation activation = activation_of(moe_case.extra);
  Json config{
      {"architectures", Json::array({family.architecture})},
      {"model_type", family.id},
      {"dtype", name_of(moe_case.dtype)},
      {"hidden_act", kActivationNames(activation.kind)},
      {"hidden_size", moe_case.hidden},
      {family.mixes_layers ? "moe_intermediate_size" : "intermediate_size", moe_case.intermediate},
      {family.experts_key, moe_case.experts},
      {"num_experts_per_tok", moe_case.top_k},
      {"num_hidden_layers", moe_case.layer + 1},
  };
  if (moe_case.is_gpt_oss()) return merged(config, {{"swiglu_limit", kGptOssLimit}});
  if (activation.limit != 0) config["swiglu_limit"] = activation.limit;
  return merged(config, {{"norm_topk_prob", true}});
}

Json quantization_config(const MoeCase& moe_case, const std::vector<std::string>& float_modules) {
  const Encoder& encoder = encoder_of(moe_case.scheme.layout);
  Json config = encoder.config(moe_case.scheme, float_modules);
  if (moe_case.extra == MoeExtra::kStaticActOrder)
    encoder.state_static_order(config, moe_case.seed);
  return config;
}

}  // namespace

std::string block_name(const MoeCase& moe_case) {
  return fmt::format("model.layers.{}.{}", moe_case.layer, family_of(moe_case).moe_block);
}

MoeCheckpoint moe_checkpoint(const MoeCase& moe_case, const std::vector<QuantizedExpert>& experts) {
  const ModelFamily& family = family_of(moe_case);
  const std::string block = block_name(moe_case);
  const std::string router = fmt::format("{}.{}", block, family.router_module);
  std::vector<std::string> float_modules{"lm_head", router};
  TensorMap tensors = moe_case.stacked
                          ? stacked_experts(block + ".experts.", moe_case, experts)
                          : separate_experts(block + ".experts.", moe_case, experts, float_modules);

  Random random = Random(moe_case.seed).fork("router");
  tensors[router + ".weight"] = random.normal_tensor(
      moe_case.dtype, {moe_case.experts, moe_case.hidden}, typical_weight(moe_case.hidden));
  if (moe_case.is_gpt_oss())
    tensors[router + ".bias"] = random.normal_tensor(moe_case.dtype, {moe_case.experts});

  Json config = model_config(moe_case);
  // Stacked float experts are those of a model that was never quantized.
  if (moe_case.scheme.quantized() || !moe_case.stacked)
    config["quantization_config"] = quantization_config(moe_case, float_modules);
  return {config, std::move(tensors)};
}

TensorMap unpacked_experts(const MoeCase& moe_case, const std::vector<QuantizedExpert>& experts) {
  Encodings encodings(moe_case);
  std::map<std::string, std::vector<Tensor>> slices;
  for (const QuantizedExpert& expert : experts) {
    const std::array matrices{expert.gate, expert.up, expert.down};
    for (std::size_t which = expert.activation.gated() ? 0 : 1; which < matrices.size(); ++which) {
      for (const auto& [suffix, tensor] : encodings.of(*matrices[which], which == 2))
        slices[fmt::format("{}.{}", kProjections[which], suffix)].push_back(tensor);
    }
  }
  TensorMap tensors;
  for (const auto& [name, each_expert] : slices) tensors[name] = stack(each_expert);
  return tensors;
}

void write_moe_checkpoint(const std::filesystem::path& directory, const MoeCase& moe_case,
                          const std::vector<QuantizedExpert>& experts) {
  const auto [config, tensors] = moe_checkpoint(moe_case, experts);
  write_checkpoint(directory, config, tensors, moe_case.files);
}

}  // namespace qc

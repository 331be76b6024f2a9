#include "generators/cases/moe/checkpoint.hpp"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "generators/files/checkpoint_writer.hpp"
#include "generators/layouts/encoder.hpp"
#include "generators/weights/matrix_maker.hpp"
#include "references/formats/layouts/stored_module.hpp"
#include "references/model/families.hpp"
#include "references/model/moe_layer.hpp"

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
  std::vector<std::byte> bytes(2 * first.bytes().size());
  for (std::size_t at = 0; 2 * at < bytes.size(); at += run) {
    std::copy_n(first.data() + at, run, &bytes[2 * at]);
    std::copy_n(second.data() + at, run, &bytes[2 * at + run]);
  }
  Shape shape = first.shape();
  shape[0] *= 2;
  return {first.dtype(), shape, std::move(bytes)};
}

Tensor inputs_first(const Tensor& weight) {
  const Index rows = weight.shape()[0];
  const Index cols = weight.shape()[1];
  return Tensor::generate(weight.dtype(), {cols, rows},
                          [&](Index i) { return weight.at(i % rows * cols + i / rows); });
}

TensorMap joined_rows(const TensorMap& gate, const TensorMap& up, bool by_turns) {
  TensorMap both;
  for (const auto& [suffix, tensor] : gate)
    both[suffix] = joined_rows(tensor, up.at(suffix), by_turns);
  return both;
}

TensorMap stacked_experts(const std::string& prefix, const MoeCase& moe_case,
                          const std::vector<QuantizedExpert>& experts) {
  Encodings encodings(moe_case);
  const bool by_turns = moe_case.is_gpt_oss();
  const auto bias_of = [&](const std::vector<double>& bias) {
    if (bias.empty()) return TensorMap();
    return TensorMap{{"bias", Tensor::generate(moe_case.dtype, {std::ssize(bias)},
                                               [&](Index i) { return bias[i]; })}};
  };
  std::map<std::string, std::vector<Tensor>> slices;
  const auto add = [&](const char* projection, const TensorMap& tensors) {
    for (const auto& [suffix, tensor] : tensors)
      slices[stacked_name(prefix + projection, suffix)].push_back(tensor);
  };
  // Experts that share a gate share an up too.
  std::map<const QuantizedMatrix*, TensorMap> joined;
  for (const auto& [gate, up, down, activation, biases] : experts) {
    const auto [both, is_new] = joined.try_emplace(gate.get());
    if (is_new) both->second = joined_rows(encodings.of(*gate), encodings.of(*up), by_turns);
    add("gate_up_proj", both->second);
    add("gate_up_proj", joined_rows(bias_of(biases[0]), bias_of(biases[1]), by_turns));
    add("down_proj", encodings.of(*down));
    add("down_proj", bias_of(biases[2]));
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

TensorMap expert_tensors(const MoeCase& moe_case, const std::vector<QuantizedExpert>& experts) {
  if (moe_case.is_gpt_oss()) return stacked_experts("", moe_case, experts);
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
  for (const auto& [name, each_expert] : slices) tensors[name] = stack_over_experts(each_expert);
  return tensors;
}

void write_moe_checkpoint(const std::filesystem::path& directory, const MoeCase& moe_case,
                          const std::vector<QuantizedExpert>& experts) {
  const auto [config, tensors] = moe_checkpoint(moe_case, experts);
  write_checkpoint(directory, config, tensors, moe_case.files);
}

}  // namespace qc

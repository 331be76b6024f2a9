#include "generators/model/gguf_model.hpp"

#include <cmath>

#include <fmt/core.h>

#include "generators/files/gguf_writer.hpp"
#include "references/base/lookup.hpp"
#include "references/formats/safetensors.hpp"
#include "references/model/gguf_experts.hpp"
#include "references/ops/plain.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

constexpr Index kLayers = 2;
constexpr Index kHidden = 256;
constexpr Index kIntermediate = 512;
constexpr Index kExperts = 4;
constexpr Index kVocabulary = 128;
constexpr Index kHeads = 4;
constexpr Index kKeyValueHeads = 2;
constexpr Index kAnswerTokens = 2;

Tensor as_bytes(const Tensor& floats) {
  const Index width = floats.shape().back() * size_of(floats.dtype());
  return Tensor::from_bits(DType::kU8, {std::ssize(floats.bytes()) / width, width}, floats.bytes());
}

class ModelBuilder {
 public:
  ModelBuilder(const BlockType& type, Index seed) : type_(type), random_(seed) {}

  void add_matrix(const std::string& name, const Shape& shape) {
    const Index cols = shape.back();
    const Index rows = element_count(shape) / cols;
    Random random = random_.fork(name);
    const SharedBlocks matrix =
        type_.quantized()
            ? make_blocks(type_, rows, cols, random)
            : decode_blocks(
                  type_, as_bytes(random.normal_tensor(DType::kF16, shape, 1 / std::sqrt(cols))));
    tensors.push_back({name, &type_, shape, matrix->stored()});

    const Tensor input = random.fork("input").normal_tensor(DType::kF32, {kAnswerTokens, cols});
    answers[name + ".input"] = input;
    answers[name + ".output"] = Tensor::from_grid(
        DType::kF32, plain::to_grid(plain::linear(plain::view(input.to_grid()), {matrix})));
  }

  /// Norms and routers, which llama.cpp never quantizes.
  void add_float(const std::string& name, const Shape& shape, double mean) {
    Random random = random_.fork(name);
    const Tensor values =
        Tensor::generate(DType::kF32, shape, [&](Index) { return mean + random.normal() / 16; });
    tensors.push_back({name, &block_type("f32"), shape, as_bytes(values)});
  }

  void add_layer(Index layer) {
    const auto name = [&](const char* role) {
      return fmt::format("blk.{}.{}.weight", layer, role);
    };
    const Index key_value_size = kHidden / kHeads * kKeyValueHeads;
    add_float(name("attn_norm"), {kHidden}, 1);
    add_matrix(name("attn_q"), {kHidden, kHidden});
    add_matrix(name("attn_k"), {key_value_size, kHidden});
    add_matrix(name("attn_v"), {key_value_size, kHidden});
    add_matrix(name("attn_output"), {kHidden, kHidden});
    add_float(name("ffn_norm"), {kHidden}, 1);
    add_float(name("ffn_gate_inp"), {kExperts, kHidden}, 0);
    add_matrix(GgufExperts::tensor_name(layer, "gate"), {kExperts, kIntermediate, kHidden});
    add_matrix(GgufExperts::tensor_name(layer, "up"), {kExperts, kIntermediate, kHidden});
    add_matrix(GgufExperts::tensor_name(layer, "down"), {kExperts, kHidden, kIntermediate});
  }

  std::vector<GgufTensor> tensors;
  TensorMap answers;

 private:
  const BlockType& type_;
  Random random_;
};

GgufMetadata metadata() {
  return {
      {"general.architecture", std::string("llama")},
      {"general.name", std::string("quantcheck")},
      {"general.quantization_version", Index{2}},
      {"llama.block_count", kLayers},
      {"llama.context_length", Index{512}},
      {"llama.vocab_size", kVocabulary},
      {"llama.embedding_length", kHidden},
      {"llama.feed_forward_length", kIntermediate},
      {"llama.expert_count", kExperts},
      {"llama.expert_used_count", Index{2}},
      {"llama.attention.head_count", kHeads},
      {"llama.attention.head_count_kv", kKeyValueHeads},
      {"llama.attention.layer_norm_rms_epsilon", 1e-5},
      {"tokenizer.ggml.model", std::string("none")},
  };
}

}  // namespace

fs::path write_gguf_model(const fs::path& directory, std::string_view layout, Index seed) {
  ModelBuilder model(block_type(find_by_id(gguf_layouts(), layout, "GGUF layout").type), seed);
  fs::path file = directory / "model.gguf";
  const fs::path answers = directory / "expected/outputs.safetensors";
  fs::create_directories(answers.parent_path());

  model.add_matrix("token_embd.weight", {kVocabulary, kHidden});
  for (Index layer = 0; layer < kLayers; ++layer) model.add_layer(layer);
  model.add_float("output_norm.weight", {kHidden}, 1);
  model.add_matrix("output.weight", {kVocabulary, kHidden});
  write_gguf(file, metadata(), model.tensors);
  write_safetensors(answers, model.answers);
  return file;
}

}  // namespace qc
